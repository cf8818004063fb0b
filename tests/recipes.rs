//! Rendering: selectors, Jinja, and what a mistake in a recipe looks like.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::fixtures::TWO_CUDAS;

#[test]
fn an_unknown_selector_is_false_with_one_warning_and_an_error_under_strict() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "a",
        "build:\n  number: 5  # [with_extras]\n  string: c{{ cuda_compiler_version }}",
    );
    sandbox.write("a/conda_build_config.yaml", TWO_CUDAS);
    let ran = sandbox.ok("repack render a --json").says("a/meta.yaml:5");
    assert_eq!(ran.err.matches("warning").count(), 1);
    assert_eq!(ran.json()[1]["build_number"], 0);
    sandbox
        .fails("repack render a --strict")
        .says("a/meta.yaml:5: unknown name `with_extras`");
}

#[test]
fn text_that_only_looks_like_a_selector_survives() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "a",
        r##"test:
  commands:
    - python -c "print(x[1:])"
    - echo a[:2]
    - 'echo "# [win]" done'
    - kept #[linux]
    - dropped #[win]"##,
    );
    let commands = sandbox.ok("repack render a --json").json()[0]["test_commands"].take();
    assert_eq!(
        commands,
        json!([
            "python -c \"print(x[1:])\"",
            "echo a[:2]",
            "echo \"# [win]\" done",
            "kept"
        ])
    );
}

#[test]
fn jinja_formats_text_as_python_does() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "a",
        "{% set n = 7 %}\ntest:\n  commands:\n    - echo {{ '%s-%d' % ('a', n % 4) }} {{ '%03d' % n }} '%s' % n",
    );
    assert_eq!(
        sandbox.ok("repack render a --json").json()[0]["test_commands"][0],
        "echo a-3 007 '%s' % n"
    );
}

#[test]
fn unquoted_numbers_stay_as_written() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a/meta.yaml",
        "package: {name: a, version: 3.20}
outputs:
  - name: b
  - name: c
    version: 2.10
    requirements:
      host:
        - zlib
",
    );
    sandbox.write("a/conda_build_config.yaml", "zlib:\n  - 3.20\n");
    let outputs = sandbox.ok("repack render a --json").json();
    assert_eq!(outputs[0]["version"], "3.20");
    assert_eq!(outputs[1]["version"], "2.10");
    assert_eq!(outputs[1]["variant"]["zlib"], "3.20");
}

#[test]
fn files_as_people_save_them_give_the_same_package() {
    let sandbox = Sandbox::new().with("SOURCE_DATE_EPOCH", 1_700_000_000);
    let files = [
        (
            "meta.yaml",
            "{% set version = '1.0' %}\npackage:\n  name: a\n  version: {{ version }}\nbuild:\n  number: 2  # [linux and cuda_compiler_version == '12.0']\nabout:\n  summary: Café\n",
        ),
        ("conda_build_config.yaml", TWO_CUDAS),
        (
            "build.sh",
            "mkdir $PREFIX/share\ncp $RECIPE_DIR/data $PREFIX/share/a\n",
        ),
    ];
    for (name, text) in files {
        sandbox.write(&format!("clean/{name}"), text);
        sandbox.write(
            &format!("mes recettes é/{name}"),
            format!("\u{feff}{}", text.replace('\n', "  \r\n")),
        );
    }
    sandbox.ok("echo x > clean/data; cp clean/data mes*");
    sandbox.ok("repack build clean --output-dir one");
    sandbox.ok("repack build mes* --output-dir two");
    assert_eq!(sandbox.listed("one").len(), 2);
    assert_eq!(sandbox.listed("one"), sandbox.listed("two"));
    for file in ["info/paths.json", "info/index.json", "info/about.json"] {
        assert_eq!(
            sandbox.packed("one/*/*_2.conda", file),
            sandbox.packed("two/*/*_2.conda", file)
        );
    }
}

#[test]
fn mistakes_name_the_line_and_the_remedy() {
    let sandbox = Sandbox::new();
    // The message quotes the line, so a word of the recipe itself would prove nothing.
    for (text, cause, remedy) in [
        (
            "build:\n  number: {{ missing }}",
            "`missing` is undefined",
            "set it with",
        ),
        (
            "build:\n  number: 1  # [linux and]",
            "cannot evaluate the selector: it ends too early",
            "a selector is a Python expression",
        ),
        (
            "build:\n  number: three",
            "`build/number` is not a whole number",
            "write 0, 1, 2",
        ),
        (
            "source:\n  svn_url: svn://x",
            "`source/svn_url` is not supported",
            "use `url`",
        ),
        (
            "build:\n  number: 1: 2",
            "invalid YAML",
            "indent with spaces",
        ),
    ] {
        sandbox.recipe("a", text);
        sandbox
            .fails("repack render a")
            .says(&format!("a/meta.yaml:5: {cause}"))
            .says(&format!("help: {remedy}"));
    }
    sandbox.recipe("a", "build:\n  number:\u{a0}1\n  string: x");
    sandbox
        .fails("repack render a")
        .says("no-break space (U+00A0) on line 5");
    sandbox.recipe("a", "build:\n  nubmer: 1");
    sandbox
        .ok("repack render a")
        .says("a/meta.yaml:5: `build/nubmer` is not a key")
        .says("did you mean `number`?");
}

#[test]
fn recipes_past_a_limit_are_refused_within_bounded_memory_and_time() {
    let sandbox = Sandbox::new();
    let mut aliases = String::from("extra:\n  l0: &l0 x\n");
    for level in 1..12 {
        aliases += &format!("  l{level}: &l{level}\n");
        aliases += &format!("    - *l{}\n", level - 1).repeat(9);
    }
    let keys: Vec<_> = (0..12).map(|index| format!("key{index}")).collect();
    let variants: String = keys
        .iter()
        .map(|key| format!("{key}:\n  - 1\n  - 2\n  - 3\n"))
        .collect();
    sandbox.write("a/conda_build_config.yaml", variants);

    let long_file = format!("# {}", "x".repeat(3 << 20));
    let long_loop = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
    let long_output =
        "{% set text = 'x' * 900000 %}{% for a in range(9999) %}{{ text }}{% endfor %}";
    let doubling = "{% set held = namespace(text='x') %}\
        {% for a in range(64) %}{% set held.text = held.text ~ held.text %}{% endfor %}";
    let deep = format!("extra: {}{}  # deep", "{a: ".repeat(200), "}".repeat(200));
    let every_key = format!("about:\n  summary: {{{{ {} }}}}", keys.join(" ~ "));
    for (text, limit) in [
        (long_file.as_str(), "limit of 2 MiB"),
        (long_loop, "limit of 1000000 steps"),
        (long_output, "limit"),
        (doubling, "limit"),
        (&aliases, "limit of 500000 values"),
        (&deep, "limit of 64"),
        (&every_key, "limit of 2000 rows"),
    ] {
        sandbox.recipe("a", text);
        sandbox
            .fails("ulimit -d 2000000 -t 60; repack render a")
            .says(limit);
    }
}
