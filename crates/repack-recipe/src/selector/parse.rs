//! The grammar of the Python subset that selectors use.

use super::value::Value;

/// Bounds recursion, both here and in the evaluator.
const MAX_TOKENS: usize = 400;

/// In both lists, an entry stands before any that it starts with.
const SYMBOLS: [&str; 15] = [
    "==", "!=", "<=", ">=", "<", ">", "(", ")", ",", ".", "+", "-", "*", "/", "%",
];
const COMPARISONS: [&str; 10] = [
    "==", "!=", "<=", ">=", "<", ">", "in", "not in", "is not", "is",
];

#[derive(Debug, Clone)]
pub(super) enum Expr {
    Literal(Value),
    Name(String),
    Tuple(Vec<Expr>),
    Not(Box<Expr>),
    Binary(&'static str, Box<Expr>, Box<Expr>),
    Compare(Box<Expr>, Vec<(&'static str, Expr)>),
    Conditional {
        condition: Box<Expr>,
        if_true: Box<Expr>,
        if_false: Box<Expr>,
    },
    Attribute(Box<Expr>, String),
    Call(Box<Expr>, Vec<Expr>),
}

impl Expr {
    pub fn names(&self) -> Vec<&str> {
        let children: Vec<&Expr> = match self {
            Self::Name(name) => return vec![name],
            Self::Literal(_) => Vec::new(),
            Self::Tuple(items) => items.iter().collect(),
            Self::Conditional {
                condition,
                if_true,
                if_false,
            } => vec![condition, if_true, if_false],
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
    let mut tokens = Vec::new();
    let mut rest = source.trim();
    while let Some(first) = rest.chars().next() {
        let text = token_text(rest, first)?;
        tokens.push(match first {
            '"' | '\'' => Token::Literal(Value::Str(text.trim_matches(first).to_owned())),
            '0'..='9' => Token::Literal(number(text)?),
            _ => Token::Word(text),
        });
        if tokens.len() > MAX_TOKENS {
            return Err(format!(
                "it is longer than the limit of {MAX_TOKENS} tokens"
            ));
        }
        rest = rest[text.len()..].trim_start();
    }
    Ok(tokens)
}

/// The token that `source` starts with, whose first character is `first`.
fn token_text(source: &str, first: char) -> Result<&str, String> {
    let run_of = |keep: fn(char) -> bool| source.split(|c| !keep(c)).next().unwrap_or(source);
    if first == '"' || first == '\'' {
        let length = source[1..].find(first).ok_or("a quote is never closed")?;
        Ok(&source[..length + 2])
    } else if first.is_ascii_digit() {
        Ok(run_of(|c| c.is_ascii_digit() || c == '.'))
    } else if first.is_alphabetic() || first == '_' {
        Ok(run_of(|c| c.is_alphanumeric() || c == '_'))
    } else {
        let symbol = SYMBOLS
            .into_iter()
            .find(|symbol| source.starts_with(symbol));
        symbol.ok_or(format!("unexpected `{first}`"))
    }
}

fn number(text: &str) -> Result<Value, String> {
    if let Ok(whole) = text.parse() {
        return Ok(Value::Int(whole));
    }
    text.parse()
        .map(Value::Float)
        .map_err(|_| format!("`{text}` is not a number; quote it"))
}

/// Expressions that are separated by commas.
#[derive(Default)]
struct List {
    items: Vec<Expr>,
    /// It makes a tuple even of one item.
    has_comma: bool,
}

/// Recursive descent, with one method for each rank of operator, from the loosest to the tightest.
struct Parser<'a> {
    /// Reversed, so the next token is the last.
    tokens: Vec<Token<'a>>,
}

impl Parser<'_> {
    /// Whether the next tokens are `words`, which are separated by spaces.
    fn at(&self, words: &str) -> bool {
        let mut upcoming = self.tokens.iter().rev();
        words
            .split(' ')
            .all(|word| matches!(upcoming.next(), Some(Token::Word(next)) if *next == word))
    }

    /// Takes the first of `choices` that comes next.
    fn eat(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        let words = choices.iter().find(|words| self.at(words))?;
        self.tokens
            .truncate(self.tokens.len() - words.split(' ').count());
        Some(words)
    }

    fn expect(&mut self, word: &'static str) -> Result<(), String> {
        match self.eat(&[word]) {
            Some(_) => Ok(()),
            None => Err(format!("{}; expected `{word}`", self.unexpected())),
        }
    }

    fn unexpected(&self) -> String {
        match self.tokens.last() {
            Some(Token::Word(word)) => format!("unexpected `{word}`"),
            Some(Token::Literal(value)) => format!("unexpected `{value}`"),
            None => "it ends too early".into(),
        }
    }

    fn list(&mut self) -> Result<List, String> {
        let mut list = List::default();
        while !self.tokens.is_empty() && !self.at(")") {
            list.items.push(self.conditional()?);
            if self.eat(&[","]).is_none() {
                break;
            }
            list.has_comma = true;
        }
        Ok(list)
    }

    fn tuple_or_single(&mut self) -> Parsed {
        let mut list = self.list()?;
        if list.items.len() == 1 && !list.has_comma {
            return Ok(list.items.remove(0));
        }
        Ok(Expr::Tuple(list.items))
    }

    fn conditional(&mut self) -> Parsed {
        let value = self.or()?;
        if self.eat(&["if"]).is_none() {
            return Ok(value);
        }
        let condition = self.or()?;
        self.expect("else")?;
        Ok(Expr::Conditional {
            condition: Box::new(condition),
            if_true: Box::new(value),
            if_false: Box::new(self.conditional()?),
        })
    }

    /// Operands joined by operators of one rank, from left to right.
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
        let first = self.sum()?;
        let mut rest = Vec::new();
        while let Some(operator) = self.eat(&COMPARISONS) {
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
                let args = self.list()?.items;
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
