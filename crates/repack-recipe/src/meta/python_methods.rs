//! The Python methods that recipes call and `minijinja-contrib` lacks.

use std::sync::LazyLock;

use minijinja::value::from_args;
use minijinja::{Error, ErrorKind, State, Value};
use minijinja_contrib::pycompat;
use regex::{Captures, Regex};

/// minijinja's `%` is only arithmetic, so `"%s" % x` inside a tag becomes `"%s"|format(x)`.
pub(super) fn with_percent_as_filter(template: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"\{\{.*?\}\}|\{%.*?%\}",
            r#"("[^"%]*%[^"]*"|'[^'%]*%[^']*') *% *(?:(\()|([\w.]+(?:\[[^\]]*\])?))"#,
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [tag, percent] = &*PATTERNS;
    let filter = |found: &Captures| {
        format!(
            "{}|format({}",
            &found[1],
            found
                .get(3)
                .map_or(String::new(), |name| format!("{})", name.as_str()))
        )
    };
    tag.replace_all(template, |tag: &Captures| {
        percent.replace_all(&tag[0], filter).into_owned()
    })
    .into_owned()
}

pub(super) fn call(
    state: &mut State,
    value: &Value,
    method: &str,
    args: &[Value],
) -> Result<Value, Error> {
    if method == "getenv" {
        return call(state, &value.get_attr("environ")?, "get", args);
    }
    let Some(text) = value.as_str() else {
        return pycompat::unknown_method_callback(state, value, method, args);
    };
    let argument = || from_args::<(&str,)>(args).map(|(argument,)| argument);
    Ok(match method {
        "rsplit" => {
            let (separator, splits): (Option<&str>, Option<i64>) = from_args(args)?;
            let most = splits
                .and_then(|splits| usize::try_from(splits).ok())
                .map_or(usize::MAX, |splits| splits + 1);
            let backwards: Vec<_> = text.rsplitn(most, separator.unwrap_or(" ")).collect();
            backwards.into_iter().rev().collect()
        }
        "partition" => {
            let separator = argument()?;
            text.split_once(separator)
                .map_or([text, "", ""], |(before, after)| [before, separator, after])
                .into_iter()
                .collect()
        }
        "rpartition" => {
            let separator = argument()?;
            text.rsplit_once(separator)
                .map_or(["", "", text], |(before, after)| [before, separator, after])
                .into_iter()
                .collect()
        }
        "removeprefix" => text.strip_prefix(argument()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(argument()?).unwrap_or(text).into(),
        "index" => text
            .find(argument()?)
            .ok_or(Error::new(
                ErrorKind::InvalidOperation,
                "substring not found",
            ))?
            .into(),
        "zfill" => {
            let (width,): (u8,) = from_args(args)?;
            format!("{text:0>0$}", usize::from(width)).into()
        }
        _ => return pycompat::unknown_method_callback(state, value, method, args),
    })
}
