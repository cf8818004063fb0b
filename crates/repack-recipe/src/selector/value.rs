//! The Python values that a selector can have.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

#[derive(Debug, Clone)]
pub(crate) enum Value {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(String),
    Tuple(Vec<Value>),
    Dict(Arc<BTreeMap<String, String>>),
}

impl Value {
    pub fn is_true(&self) -> bool {
        match self {
            Self::Str(text) => !text.is_empty(),
            Self::Tuple(items) => !items.is_empty(),
            Self::Dict(entries) => !entries.is_empty(),
            _ => self.number().is_some_and(|number| number != 0.0),
        }
    }

    pub(super) fn number(&self) -> Option<f64> {
        match self {
            Self::Bool(value) => Some(f64::from(*value)),
            Self::Int(value) => Some(*value as f64),
            Self::Float(value) => Some(*value),
            _ => None,
        }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::None => "None",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float",
            Self::Str(_) => "str",
            Self::Tuple(_) => "tuple",
            Self::Dict(_) => "dict",
        }
    }

    pub(super) fn items(&self) -> Result<Vec<Value>, String> {
        match self {
            Self::Tuple(items) => Ok(items.clone()),
            Self::Str(text) => Ok(text.chars().map(string).collect()),
            Self::Dict(entries) => Ok(entries.keys().map(string).collect()),
            _ => Err(format!("{} is not iterable", self.kind())),
        }
    }

    /// `None` where Python raises a `TypeError`.
    pub(super) fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Str(left), Self::Str(right)) => Some(left.cmp(right)),
            (Self::Tuple(left), Self::Tuple(right)) => {
                match left.iter().zip(right).find(|(a, b)| !a.equals(b)) {
                    Some((a, b)) => a.order(b),
                    None => Some(left.len().cmp(&right.len())),
                }
            }
            _ => self.number()?.partial_cmp(&other.number()?),
        }
    }

    pub(super) fn equals(&self, other: &Self) -> bool {
        matches!((self, other), (Self::None, Self::None))
            || self.order(other) == Some(Ordering::Equal)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Self::Int(value) => write!(f, "{value}"),
            // Python keeps the `.0` of a whole number.
            Self::Float(value) if value.fract() == 0.0 => write!(f, "{value:.1}"),
            Self::Float(value) => write!(f, "{value}"),
            Self::Str(text) => f.write_str(text),
            _ => f.write_str(self.kind()),
        }
    }
}

pub(super) fn string(text: impl ToString) -> Value {
    Value::Str(text.to_string())
}
