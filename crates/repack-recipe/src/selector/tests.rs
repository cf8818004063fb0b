use std::collections::BTreeMap;
use std::path::Path;

use rattler_conda_types::Subdir;

use super::*;

fn evaluate(selector: &str) -> Result<bool> {
    let variant = [
        ("cuda", "12.0"),
        ("gcc", "12"),
        ("none", "None"),
        ("mpi", "false"),
        ("python", "3.12.* *_cpython"),
    ];
    let variant = variant
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_string()))
        .collect();
    let environ = BTreeMap::from([("CI".to_string(), "yes".to_string())]);
    let namespace = Namespace::new(Subdir::LinuxAarch64, Subdir::Linux64, &environ, &variant);
    holds(
        &TextFile::new(Path::new("meta.yaml"), ""),
        1,
        selector,
        &namespace,
    )
}

#[test]
fn selectors_mean_what_python_means() {
    for selector in [
        "linux and aarch64 and unix and not linux64 and not x86_64 and not arm64",
        "(cuda or '').startswith('12')",
        "(missing or 'x') == 'x'",
        "cuda.startswith(('11', '12')) and cuda != 12.0",
        "gcc == 12 and gcc != '12' and 11 < gcc <= 12",
        "none is not None and none in (None, 'None') and not mpi",
        "py == 312 and py312 and not py27 and py % 100 == 12",
        "float(cuda) >= 12 and tuple(cuda.split('.')) > ('11', '8')",
        "os.environ.get('CI') == os.getenv('CI') == environ.get('NO', 'yes') == CI",
        "(1 if win else 2) == 2 and 7 / 2 == 3.5 and -7 % 3 == 2",
        "'a.b.c'.rsplit('.', 1) == ('a.b', 'c') and build_platform != target_platform",
    ] {
        assert_eq!(evaluate(selector), Ok(true), "{selector}");
    }
    for selector in [
        "'12' > 5",
        "gcc.startswith('1')",
        "linux and",
        "int(cuda)",
        "1 / 0",
        "linux win",
        "cuda == 12.0.1",
    ] {
        assert!(evaluate(selector).is_err(), "{selector}");
    }
}

#[test]
fn only_real_selectors_are_split_off() {
    for (line, content, selector) in [
        ("  - a  # [linux]", "  - a", "linux"),
        ("  - a  #[linux]", "  - a", "linux"),
        ("  - a  [not win]", "  - a", "not win"),
        ("files:  [linux]", "files:", "linux"),
        ("  - a  # [linux] since 2.0", "  - a", "linux"),
        (
            "summary: NVIDIA's own  # [v == 'x']",
            "summary: NVIDIA's own",
            "v == 'x'",
        ),
        ("  - echo \"a # b\"  # [unix]", "  - echo \"a # b\"", "unix"),
        ("{% set a = b[0] %}  # [win]", "{% set a = b[0] %}", "win"),
    ] {
        assert_eq!(
            split(line),
            SplitLine {
                content,
                selector: Some(selector)
            }
        );
    }
    for line in [
        "  - echo items[1:]",
        "  - echo \"a # [win]\"",
        "keys: [a, b]",
        "keys: [origin]",
        "  - [ -f $x ]",
        "  - echo ${#a[@]}",
        "a: b  # see [1] (old)",
    ] {
        assert_eq!(
            split(line),
            SplitLine {
                content: line,
                selector: None
            }
        );
    }
}
