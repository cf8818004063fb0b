//! Python's semantics for the expressions that selectors use.

use std::sync::Arc;

use super::namespace::Namespace;
use super::parse::Expr;
use super::value::{Value, string};

const MAX_STRING_BYTES: usize = 1 << 16;

type Evaluated = Result<Value, String>;

/// Evaluates `expr`. Names that the namespace lacks are False, and are added to `unknown`.
pub(super) fn eval(expr: &Expr, namespace: &Namespace, unknown: &mut Vec<String>) -> Evaluated {
    let mut value_of = |expr: &Expr| eval(expr, namespace, unknown);
    let is_os = |expr: &Expr| matches!(expr, Expr::Name(name) if name == "os");
    Ok(match expr {
        Expr::Literal(value) => value.clone(),
        Expr::Name(name) => namespace.get(name).unwrap_or_else(|| {
            unknown.push(name.clone());
            Value::Bool(false)
        }),
        Expr::Tuple(items) => Value::Tuple(items.iter().map(value_of).collect::<Result<_, _>>()?),
        Expr::Not(inner) => Value::Bool(!value_of(inner)?.is_true()),
        Expr::Binary(operator @ ("and" | "or"), left, right) => {
            let left = value_of(left)?;
            if left.is_true() == (*operator == "or") {
                left
            } else {
                value_of(right)?
            }
        }
        Expr::Binary(operator, left, right) => {
            arithmetic(operator, value_of(left)?, value_of(right)?)?
        }
        Expr::Compare(first, rest) => {
            let mut left = value_of(first)?;
            for (operator, right) in rest {
                let right = value_of(right)?;
                if !compare(operator, &left, &right)? {
                    return Ok(Value::Bool(false));
                }
                left = right;
            }
            Value::Bool(true)
        }
        Expr::Conditional(parts) => {
            let chosen = if value_of(&parts[0])?.is_true() {
                &parts[1]
            } else {
                &parts[2]
            };
            value_of(chosen)?
        }
        Expr::Attribute(owner, name) if is_os(owner) && name == "environ" => namespace.environ(),
        Expr::Attribute(_, name) => return Err(format!("`.{name}` is not available")),
        Expr::Call(callee, args) => {
            let args = args
                .iter()
                .map(&mut value_of)
                .collect::<Result<Vec<_>, _>>()?;
            match &**callee {
                Expr::Name(name) => function(name, &args)?,
                Expr::Attribute(owner, name) if is_os(owner) && name == "getenv" => {
                    method(&namespace.environ(), "get", &args)?
                }
                Expr::Attribute(owner, name) => method(&value_of(owner)?, name, &args)?,
                _ => return Err("only functions and methods can be called".into()),
            }
        }
    })
}

fn compare(operator: &str, left: &Value, right: &Value) -> Result<bool, String> {
    let order = || {
        left.order(right).ok_or(format!(
            "`{operator}` cannot compare {} with {}",
            left.kind(),
            right.kind()
        ))
    };
    Ok(match (operator, left, right) {
        ("==", ..) => left.equals(right),
        ("!=", ..) => !left.equals(right),
        ("is", ..) => left.kind() == right.kind() && left.equals(right),
        ("is not", ..) => !compare("is", left, right)?,
        ("not in", ..) => !compare("in", left, right)?,
        ("in", Value::Str(part), Value::Str(whole)) => whole.contains(part),
        ("in", _, Value::Str(_)) => {
            return Err(format!("`in` cannot look for {} in a str", left.kind()));
        }
        ("in", ..) => right.items()?.iter().any(|item| item.equals(left)),
        ("<", ..) => order()?.is_lt(),
        ("<=", ..) => order()?.is_le(),
        (">", ..) => order()?.is_gt(),
        _ => order()?.is_ge(),
    })
}

fn arithmetic(operator: &str, left: Value, right: Value) -> Evaluated {
    let (a, b) = match (operator, &left, &right) {
        ("+", Value::Str(a), Value::Str(b)) => return Ok(Value::Str(format!("{a}{b}"))),
        ("+", Value::Tuple(a), Value::Tuple(b)) => {
            return Ok(Value::Tuple([a.as_slice(), b].concat()));
        }
        _ => left.number().zip(right.number()).ok_or(format!(
            "`{operator}` cannot combine {} with {}",
            left.kind(),
            right.kind()
        ))?,
    };
    let result = match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        _ if b == 0.0 => return Err("division by zero".into()),
        "/" => a / b,
        _ => a - b * (a / b).floor(),
    };
    let whole = operator != "/" && left.kind() != "float" && right.kind() != "float";
    Ok(if whole {
        Value::Int(result as i64)
    } else {
        Value::Float(result)
    })
}

fn function(name: &str, args: &[Value]) -> Evaluated {
    let invalid = |value: &Value| format!("{name}() cannot convert `{value}`");
    Ok(match (name, args) {
        ("int", [value @ Value::Str(text)]) => {
            Value::Int(text.trim().parse().map_err(|_| invalid(value))?)
        }
        ("float", [value @ Value::Str(text)]) => {
            Value::Float(text.trim().parse().map_err(|_| invalid(value))?)
        }
        ("int", [value]) => Value::Int(value.number().ok_or_else(|| invalid(value))? as i64),
        ("float", [value]) => Value::Float(value.number().ok_or_else(|| invalid(value))?),
        ("bool", [value]) => Value::Bool(value.is_true()),
        ("str", [value]) => string(value),
        ("len", [value]) => Value::Int(value.items()?.len() as i64),
        ("list" | "tuple", [value]) => Value::Tuple(value.items()?),
        ("list" | "tuple", []) => Value::Tuple(Vec::new()),
        ("dict", [value @ Value::Dict(_)]) => value.clone(),
        ("dict", []) => Value::Dict(Arc::default()),
        _ => {
            return Err(format!(
                "there is no function {name}() with these arguments"
            ));
        }
    })
}

fn method(owner: &Value, name: &str, args: &[Value]) -> Evaluated {
    use Value::{Dict, Int, Str, Tuple};
    let position = |found: Option<usize>| {
        found
            .map(|at| Int(at as i64))
            .ok_or("index() found nothing")
    };
    let most = |args: &[Value]| match args {
        [Int(splits)] if *splits >= 0 => *splits as usize + 1,
        _ => usize::MAX,
    };
    let bounded = |length: usize| {
        if length > MAX_STRING_BYTES {
            Err("a string grows past the limit of 64 KiB")
        } else {
            Ok(())
        }
    };
    Ok(match (owner, name, args) {
        (Str(text), "startswith", [Str(part)]) => Value::Bool(text.starts_with(part)),
        (Str(text), "endswith", [Str(part)]) => Value::Bool(text.ends_with(part)),
        (Str(_), "startswith" | "endswith", [Tuple(parts)]) => {
            let each = parts
                .iter()
                .map(|part| method(owner, name, std::slice::from_ref(part)));
            Value::Bool(
                each.collect::<Result<Vec<_>, _>>()?
                    .iter()
                    .any(Value::is_true),
            )
        }
        (Str(text), "split" | "rsplit", []) => Tuple(text.split_whitespace().map(string).collect()),
        (Str(text), "split", [Str(by), rest @ ..]) => {
            Tuple(text.splitn(most(rest), by).map(string).collect())
        }
        (Str(text), "rsplit", [Str(by), rest @ ..]) => {
            let backwards: Vec<_> = text.rsplitn(most(rest), by).collect();
            Tuple(backwards.into_iter().rev().map(string).collect())
        }
        (Str(text), "strip", []) => string(text.trim()),
        (Str(text), "strip", [Str(set)]) => string(text.trim_matches(|c| set.contains(c))),
        (Str(text), "lower", []) => Str(text.to_lowercase()),
        (Str(text), "upper", []) => Str(text.to_uppercase()),
        (Str(text), "replace", [Str(old), Str(new)]) => {
            bounded(text.matches(old).count() * new.len())?;
            Str(text.replace(old, new))
        }
        (Str(text), "join", [items]) => {
            let parts: Vec<_> = items.items()?.iter().map(Value::to_string).collect();
            bounded(parts.len() * text.len())?;
            Str(parts.join(text))
        }
        (Str(text), "index", [Str(part)]) => position(text.find(part))?,
        (Tuple(items), "index", [wanted]) => {
            position(items.iter().position(|item| item.equals(wanted)))?
        }
        (Dict(entries), "get", [Str(key), default @ ..]) => entries
            .get(key)
            .map(string)
            .or(default.first().cloned())
            .unwrap_or(Value::None),
        (Dict(_), "keys", []) => Tuple(owner.items()?),
        (Dict(entries), "values", []) => Tuple(entries.values().map(string).collect()),
        (Dict(entries), "items", []) => Tuple(
            entries
                .iter()
                .map(|(key, value)| Tuple(vec![string(key), string(value)]))
                .collect(),
        ),
        _ => {
            return Err(format!(
                "{} has no method {name}() with these arguments",
                owner.kind()
            ));
        }
    })
}
