//! Python's semantics for the expressions that selectors use.

use std::collections::BTreeMap;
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
        Expr::Conditional {
            condition,
            if_true,
            if_false,
        } => {
            let chosen = if value_of(condition)?.is_true() {
                if_true
            } else {
                if_false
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
    match (operator, &left, &right) {
        ("+", Value::Str(a), Value::Str(b)) => return Ok(Value::Str(format!("{a}{b}"))),
        ("+", Value::Tuple(a), Value::Tuple(b)) => {
            return Ok(Value::Tuple([a.as_slice(), b].concat()));
        }
        _ => {}
    }
    let mismatch = || {
        format!(
            "`{operator}` cannot combine {} with {}",
            left.kind(),
            right.kind()
        )
    };
    let a = left.number().ok_or_else(mismatch)?;
    let b = right.number().ok_or_else(mismatch)?;
    let result = match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        _ if b == 0.0 => return Err("division by zero".into()),
        "/" => a / b,
        // Python's remainder has the sign of the divisor.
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
    match (owner, name, args) {
        (Value::Str(text), ..) => string_method(text, name, args),
        (Value::Dict(entries), ..) => dict_method(entries, name, args),
        (Value::Tuple(items), "index", [wanted]) => {
            index(items.iter().position(|item| item.equals(wanted)))
        }
        _ => Err(no_method(owner.kind(), name)),
    }
}

fn string_method(text: &str, name: &str, args: &[Value]) -> Evaluated {
    use Value::{Bool, Str, Tuple};
    Ok(match (name, args) {
        ("startswith", [Str(part)]) => Bool(text.starts_with(part)),
        ("endswith", [Str(part)]) => Bool(text.ends_with(part)),
        ("startswith" | "endswith", [Tuple(parts)]) => {
            let mut any = false;
            for part in parts {
                any |= string_method(text, name, std::slice::from_ref(part))?.is_true();
            }
            Bool(any)
        }
        ("split" | "rsplit", []) => Tuple(text.split_whitespace().map(string).collect()),
        ("split", [Str(by), rest @ ..]) => {
            Tuple(text.splitn(most_parts(rest), by).map(string).collect())
        }
        ("rsplit", [Str(by), rest @ ..]) => {
            let backwards: Vec<_> = text.rsplitn(most_parts(rest), by).collect();
            Tuple(backwards.into_iter().rev().map(string).collect())
        }
        ("strip", []) => string(text.trim()),
        ("strip", [Str(set)]) => string(text.trim_matches(|c| set.contains(c))),
        ("lower", []) => Str(text.to_lowercase()),
        ("upper", []) => Str(text.to_uppercase()),
        ("replace", [Str(old), Str(new)]) => {
            check_growth(text.matches(old).count() * new.len())?;
            Str(text.replace(old, new))
        }
        ("join", [items]) => {
            let parts: Vec<_> = items.items()?.iter().map(Value::to_string).collect();
            check_growth(parts.len() * text.len())?;
            Str(parts.join(text))
        }
        ("index", [Str(part)]) => index(text.find(part))?,
        _ => return Err(no_method("str", name)),
    })
}

fn dict_method(entries: &BTreeMap<String, String>, name: &str, args: &[Value]) -> Evaluated {
    use Value::{Str, Tuple};
    Ok(match (name, args) {
        ("get", [Str(key), default @ ..]) => match entries.get(key) {
            Some(value) => string(value),
            None => default.first().cloned().unwrap_or(Value::None),
        },
        ("keys", []) => Tuple(entries.keys().map(string).collect()),
        ("values", []) => Tuple(entries.values().map(string).collect()),
        ("items", []) => {
            let pair = |(key, value)| Tuple(vec![string(key), string(value)]);
            Tuple(entries.iter().map(pair).collect())
        }
        _ => return Err(no_method("dict", name)),
    })
}

fn no_method(kind: &str, name: &str) -> String {
    format!("{kind} has no method {name}() with these arguments")
}

fn index(found: Option<usize>) -> Evaluated {
    let at = found.ok_or("index() found nothing")?;
    Ok(Value::Int(at as i64))
}

/// The number of parts that the optional `maxsplit` argument allows.
fn most_parts(args: &[Value]) -> usize {
    match args {
        [Value::Int(splits)] if *splits >= 0 => *splits as usize + 1,
        _ => usize::MAX,
    }
}

/// Chained calls of `replace` or `join` would otherwise grow a string exponentially.
fn check_growth(added_bytes: usize) -> Result<(), String> {
    if added_bytes > MAX_STRING_BYTES {
        return Err("a string grows past the limit of 64 KiB".into());
    }
    Ok(())
}
