//! The Python methods that recipes call and `minijinja-contrib` lacks.

use std::sync::LazyLock;

use minijinja::value::from_args;
use minijinja::{Error, ErrorKind, State, Value};
use minijinja_contrib::pycompat;
use regex::{Captures, Regex};

static TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{.*?\}\}|\{%.*?%\}").expect("a valid pattern"));

/// A format string and `%`, then a tuple's opening bracket or a single argument.
static PERCENT: LazyLock<Regex> = LazyLock::new(|| {
    let format = r#"(?<format>"[^"%]*%[^"]*"|'[^'%]*%[^']*')"#;
    let single = r"(?<single>[\w.]+(?:\[[^\]]*\])?)";
    Regex::new(&format!(r"{format} *% *(?:\(|{single})")).expect("a valid pattern")
});

/// minijinja's `%` is only arithmetic, so `"%s" % x` inside a tag becomes `"%s"|format(x)`.
pub(super) fn with_percent_as_filter(template: &str) -> String {
    let as_filter = |found: &Captures| match found.name("single") {
        Some(argument) => format!("{}|format({})", &found["format"], argument.as_str()),
        None => format!("{}|format(", &found["format"]),
    };
    let in_tag = |tag: &Captures| PERCENT.replace_all(&tag[0], as_filter).into_owned();
    TAG.replace_all(template, in_tag).into_owned()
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
            let backwards = match separator {
                Some(separator) => text.rsplitn(most, separator).collect(),
                None => words_backwards(text, most),
            };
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

/// At most `most` pieces, cut at runs of whitespace from the end. The last is all that remains.
fn words_backwards(text: &str, most: usize) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = text.trim_end();
    while words.len() + 1 < most
        && let Some((before, word)) = rest.rsplit_once(char::is_whitespace)
    {
        words.push(word);
        rest = before.trim_end();
    }
    if !rest.is_empty() {
        words.push(rest);
    }
    words
}

#[cfg(test)]
mod tests {
    use minijinja::{Environment, context};

    use super::*;

    #[test]
    fn rsplit_gives_what_pythons_does() {
        let mut environment = Environment::new();
        environment.set_unknown_method_callback(call);
        for (text, arguments, expected) in [
            (" a  b\tc\n", "", "<a><b><c>"),
            (" a  b  c ", "none, 1", "< a  b><c>"),
            (" a ", "none, 0", "< a>"),
            ("  ", "", ""),
            ("a  b", "' '", "<a><><b>"),
        ] {
            let template = "{% for piece in text.rsplit(ARGUMENTS) %}<{{ piece }}>{% endfor %}";
            let template = template.replace("ARGUMENTS", arguments);
            let pieces = environment.render_str(&template, context!(text => text));
            assert_eq!(pieces.unwrap(), expected, "{text:?}");
        }
    }
}
