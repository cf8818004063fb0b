//! The grammar of the Python subset that selectors use.

use super::value::Value;

/// Bounds recursion, both here and in the evaluator.
const MAX_TOKENS: usize = 400;

#[derive(Debug, Clone)]
pub(super) enum Expr {
    Literal(Value),
    Name(String),
    Tuple(Vec<Expr>),
    Not(Box<Expr>),
    Binary(&'static str, Box<Expr>, Box<Expr>),
    Compare(Box<Expr>, Vec<(&'static str, Expr)>),
    /// Condition, value if true, value if false.
    Conditional(Box<[Expr; 3]>),
    Attribute(Box<Expr>, String),
    Call(Box<Expr>, Vec<Expr>),
}

impl Expr {
    pub fn names(&self) -> Vec<&str> {
        let children: Vec<&Expr> = match self {
            Self::Name(name) => return vec![name],
            Self::Literal(_) => Vec::new(),
            Self::Tuple(items) => items.iter().collect(),
            Self::Conditional(parts) => parts.iter().collect(),
            Self::Not(inner) | Self::Attribute(inner, _) => vec![inner],
            Self::Binary(_, left, right) => vec![left, right],
            Self::Compare(first, rest) => rest
                .iter()
                .map(|(_, expr)| expr)
                .chain([&**first])
                .collect(),
            Self::Call(callee, args) => args.iter().chain([&**callee]).collect(),
        };
        children.into_iter().flat_map(Self::names).collect()
    }
}

#[derive(Debug, Clone)]
enum Token<'a> {
    Literal(Value),
    /// A name, keyword or operator.
    Word(&'a str),
}

type Parsed = Result<Expr, String>;

pub(super) fn parse(source: &str) -> Parsed {
    let mut tokens = tokenize(source)?;
    tokens.reverse();
    let mut parser = Parser { tokens };
    let expr = parser.tuple_or_single()?;
    if parser.tokens.is_empty() {
        Ok(expr)
    } else {
        Err(parser.unexpected())
    }
}

fn tokenize(source: &str) -> Result<Vec<Token<'_>>, String> {
    let (mut tokens, mut rest) = (Vec::new(), source.trim());
    while let Some(first) = rest.chars().next() {
        let span = |keep: fn(char) -> bool| rest.find(|c| !keep(c)).unwrap_or(rest.len());
        let (token, length) = match first {
            '"' | '\'' => {
                let end = rest[1..].find(first).ok_or("a quote is never closed")?;
                (
                    Token::Literal(Value::Str(rest[1..=end].to_owned())),
                    end + 2,
                )
            }
            '0'..='9' => {
                let text = &rest[..span(|c| c.is_ascii_digit() || c == '.')];
                let number = text
                    .parse()
                    .map(Value::Int)
                    .or_else(|_| text.parse().map(Value::Float));
                (
                    Token::Literal(
                        number.map_err(|_| format!("`{text}` is not a number; quote it"))?,
                    ),
                    text.len(),
                )
            }
            _ if first.is_alphabetic() || first == '_' => {
                let length = span(|c| c.is_alphanumeric() || c == '_');
                (Token::Word(&rest[..length]), length)
            }
            _ => {
                let symbols = [
                    "==", "!=", "<=", ">=", "<", ">", "(", ")", ",", ".", "+", "-", "*", "/", "%",
                ];
                let symbol = symbols.into_iter().find(|symbol| rest.starts_with(symbol));
                symbol
                    .map(|symbol| (Token::Word(symbol), symbol.len()))
                    .ok_or(format!("unexpected `{first}`"))?
            }
        };
        tokens.push(token);
        if tokens.len() > MAX_TOKENS {
            return Err(format!(
                "it is longer than the limit of {MAX_TOKENS} tokens"
            ));
        }
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

struct Parser<'a> {
    /// Reversed, so the next token is the last.
    tokens: Vec<Token<'a>>,
}

impl Parser<'_> {
    fn at(&self, words: &str) -> bool {
        let mut upcoming = self.tokens.iter().rev();
        words
            .split(' ')
            .all(|word| matches!(upcoming.next(), Some(Token::Word(next)) if *next == word))
    }

    fn eat(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        let words = choices.iter().find(|words| self.at(words))?;
        self.tokens
            .truncate(self.tokens.len() - words.split(' ').count());
        Some(words)
    }

    fn expect(&mut self, word: &'static str) -> Result<(), String> {
        self.eat(&[word])
            .map(drop)
            .ok_or_else(|| format!("{}; expected `{word}`", self.unexpected()))
    }

    fn unexpected(&self) -> String {
        match self.tokens.last() {
            Some(Token::Word(word)) => format!("unexpected `{word}`"),
            Some(Token::Literal(value)) => format!("unexpected `{value}`"),
            None => "it ends too early".into(),
        }
    }

    /// Comma-separated expressions, and whether there was a comma.
    fn list(&mut self) -> Result<(Vec<Expr>, bool), String> {
        let (mut items, mut comma) = (Vec::new(), false);
        while !self.tokens.is_empty() && !self.at(")") {
            items.push(self.conditional()?);
            if self.eat(&[","]).is_none() {
                break;
            }
            comma = true;
        }
        Ok((items, comma))
    }

    fn tuple_or_single(&mut self) -> Parsed {
        let (mut items, comma) = self.list()?;
        Ok(if items.len() == 1 && !comma {
            items.remove(0)
        } else {
            Expr::Tuple(items)
        })
    }

    fn conditional(&mut self) -> Parsed {
        let value = self.or()?;
        if self.eat(&["if"]).is_none() {
            return Ok(value);
        }
        let condition = self.or()?;
        self.expect("else")?;
        Ok(Expr::Conditional(Box::new([
            condition,
            value,
            self.conditional()?,
        ])))
    }

    fn chain(&mut self, operators: &[&'static str], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some(operator) = self.eat(operators) {
            left = Expr::Binary(operator, Box::new(left), Box::new(operand(self)?));
        }
        Ok(left)
    }

    fn or(&mut self) -> Parsed {
        self.chain(&["or"], |parser| parser.chain(&["and"], Self::not))
    }

    fn not(&mut self) -> Parsed {
        if self.eat(&["not"]).is_some() {
            return Ok(Expr::Not(Box::new(self.not()?)));
        }
        let (first, mut rest) = (self.sum()?, Vec::new());
        while let Some(operator) = self.eat(&[
            "==", "!=", "<=", ">=", "<", ">", "in", "not in", "is not", "is",
        ]) {
            rest.push((operator, self.sum()?));
        }
        Ok(if rest.is_empty() {
            first
        } else {
            Expr::Compare(Box::new(first), rest)
        })
    }

    fn sum(&mut self) -> Parsed {
        self.chain(&["+", "-"], |parser| {
            parser.chain(&["*", "/", "%"], Self::postfix)
        })
    }

    fn postfix(&mut self) -> Parsed {
        let mut expr = self.atom()?;
        while let Some(operator) = self.eat(&[".", "("]) {
            expr = if operator == "." {
                Expr::Attribute(Box::new(expr), self.name()?)
            } else {
                let (args, _) = self.list()?;
                self.expect(")")?;
                Expr::Call(Box::new(expr), args)
            };
        }
        Ok(expr)
    }

    fn atom(&mut self) -> Parsed {
        if let Some(Token::Literal(value)) = self
            .tokens
            .pop_if(|token| matches!(token, Token::Literal(_)))
        {
            return Ok(Expr::Literal(value));
        }
        Ok(match self.eat(&["(", "-", "None", "True", "False"]) {
            Some("(") => {
                let inner = self.tuple_or_single()?;
                self.expect(")")?;
                inner
            }
            Some("-") => Expr::Binary(
                "-",
                Box::new(Expr::Literal(Value::Int(0))),
                Box::new(self.postfix()?),
            ),
            Some("None") => Expr::Literal(Value::None),
            Some(word) => Expr::Literal(Value::Bool(word == "True")),
            None => Expr::Name(self.name()?),
        })
    }

    fn name(&mut self) -> Result<String, String> {
        let is_name = |word: &str| {
            word.starts_with(|c: char| c.is_alphabetic() || c == '_')
                && !["and", "or", "not", "in", "is", "if", "else"].contains(&word)
        };
        match self
            .tokens
            .pop_if(|token| matches!(token, Token::Word(word) if is_name(word)))
        {
            Some(Token::Word(name)) => Ok(name.to_owned()),
            _ => Err(self.unexpected()),
        }
    }
}
