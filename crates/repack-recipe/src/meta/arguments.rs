//! The arguments of a Jinja function, each of which may be given by position or by name, as in Python.

use std::collections::BTreeMap;

use minijinja::value::{Kwargs, ValueOrKwargs, from_args};
use minijinja::{Error, ErrorKind, Value};

pub(super) struct Arguments(BTreeMap<&'static str, Value>);

impl Arguments {
    pub fn bind(parameters: &[&'static str], args: &[ValueOrKwargs]) -> Result<Self, Error> {
        let args: Vec<_> = args.iter().map(|arg| Value::clone(arg)).collect();
        let (positional, keywords): (&[Value], Kwargs) = from_args(&args)?;
        let mut given = BTreeMap::new();
        for (position, parameter) in parameters.iter().copied().enumerate() {
            if keywords.has(parameter) {
                given.insert(parameter, keywords.get::<Value>(parameter)?);
            } else if let Some(value) = positional.get(position) {
                given.insert(parameter, value.clone());
            }
        }
        keywords.assert_all_used()?;
        Ok(Self(given))
    }

    pub fn has(&self, parameter: &str) -> bool {
        self.0.contains_key(parameter)
    }

    pub fn is_true(&self, parameter: &str) -> bool {
        self.0.get(parameter).is_some_and(Value::is_true)
    }

    /// `None` for Python's `None` too.
    pub fn text(&self, parameter: &str) -> Option<String> {
        let value = self.0.get(parameter).filter(|value| value.is_true());
        value.map(Value::to_string)
    }

    pub fn required(&self, parameter: &'static str) -> Result<String, Error> {
        match self.0.get(parameter) {
            Some(value) if value.is_undefined() => Err(ErrorKind::UndefinedError.into()),
            Some(value) => Ok(value.to_string()),
            None => Err(Error::new(ErrorKind::MissingArgument, parameter)),
        }
    }
}
