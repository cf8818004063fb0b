//! Rendering: selectors, variants, hashes, and what a mistake in a recipe looks like.

use serde_json::json;

use crate::support::Sandbox;

const TWO_CUDAS: &str = "cuda_compiler_version:\n  - 11.8\n  - 12.0\n";

#[test]
fn a_misspelt_selector_is_false_with_one_warning_and_an_error_under_strict() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "a",
        "build:\n  number: 5  # [linxu]\n  string: c{{ cuda_compiler_version }}",
    );
    sandbox.write("a/conda_build_config.yaml", TWO_CUDAS);
    let ran = sandbox
        .ok("repack render a --json")
        .says("a/meta.yaml:5")
        .says("did you mean `linux`?");
    assert_eq!(ran.err.matches("warning").count(), 1);
    assert_eq!(ran.json()[1]["build_number"], 0);
    sandbox
        .fails("repack render a --strict")
        .says("a/meta.yaml:5: unknown name `linxu`");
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
fn variants_that_would_share_a_file_name_fail_before_any_download() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "a",
        "source:\n  url: missing-{{ cuda_compiler_version }}.zip\nbuild:\n  string: same",
    );
    sandbox.write("a/conda_build_config.yaml", TWO_CUDAS);
    sandbox
        .fails("repack build a")
        .says("a-1.0-same.conda")
        .says("cuda_compiler_version=11.8 and cuda_compiler_version=12.0")
        .omits("fetch");
}

const TWO_FLAVORS: &str = "flavor:\n  - a\n  - b\n";

/// A recipe `r` with two flavors. `files` are its recipe file and scripts, by name.
fn flavored(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("r/conda_build_config.yaml", TWO_FLAVORS);
    for (name, text) in files {
        let head = match *name {
            "meta.yaml" | "recipe.yaml" => "package:\n  name: top\n  version: '1'\n",
            _ => "",
        };
        sandbox.write(&format!("r/{name}"), format!("{head}{text}\n"));
    }
    sandbox
}

/// The name and the `--variant` options of each rendered output.
fn rendered_outputs(sandbox: &Sandbox) -> Vec<String> {
    let outputs = sandbox.ok("repack render r --json").json();
    let mut described = Vec::new();
    for output in outputs.as_array().unwrap() {
        let mut words = vec![output["name"].as_str().unwrap()];
        for option in output["variant_args"].as_array().unwrap() {
            words.push(option.as_str().unwrap().trim_start_matches("--variant="));
        }
        described.push(words.join(" "));
    }
    described
}

#[test]
fn a_variant_is_never_lost_wherever_its_key_is_used() {
    let one_output = "outputs:\n  - name: app\n    files:\n      - share";
    let python_script = "outputs:\n  - name: app\n    script: steps/app.py";
    let cases: &[&[(&str, &str)]] = &[
        &[
            ("meta.yaml", one_output),
            ("build.sh", "echo ${flavor} > $PREFIX/share"),
        ],
        &[("meta.yaml", ""), ("build.sh", "touch $PREFIX/$flavor")],
        &[("meta.yaml", "build:\n  script: echo $flavor")],
        &[
            ("meta.yaml", python_script),
            ("steps/app.py", "print(os.environ['flavor'])"),
        ],
        &[
            ("meta.yaml", ""),
            ("build.sh", "bash $RECIPE_DIR/steps/first.sh"),
            ("steps/first.sh", ". $(dirname $0)/deeper/second"),
            ("steps/deeper/second", "echo ${flavor:-none}"),
        ],
        &[("meta.yaml", "requirements: {host: flavor}")],
        &[(
            "meta.yaml",
            "about:\n  summary: {{ flavor }}\noutputs:\n  - name: app",
        )],
        &[(
            "meta.yaml",
            "build:\n  string: same\ntest:\n  commands: echo {{ flavor }}",
        )],
        &[(
            "meta.yaml",
            "build:\n  string: same\n  number: 1  # [flavor == 'b']",
        )],
        &[(
            "meta.yaml",
            "build:\n  string: same\n  run_exports: lib{{ flavor }}",
        )],
        &[
            (
                "meta.yaml",
                "build:\n  string: same\n  post-link: {{ flavor }}",
            ),
            ("a.sh", "true"),
        ],
        &[
            ("meta.yaml", "{% include 'parts/about' %}"),
            ("parts/about", "about:\n  summary: {{ flavor }}"),
        ],
        &[
            ("recipe.yaml", "build:\n  script: bash $RECIPE_DIR/s/x.sh"),
            ("s/x.sh", "echo $flavor"),
        ],
        &[(
            "recipe.yaml",
            "build:\n  variant:\n    ignore_keys:\n      - flavor\nabout:\n  summary: ${{ flavor }}",
        )],
    ];
    for files in cases {
        println!("{files:?}");
        let sandbox = flavored(files);
        sandbox
            .fails("repack render r")
            .says("the variants flavor=a and flavor=b differ")
            .says("help: list flavor under `build/");
        sandbox.ok("repack render r --variant flavor=b");
    }
}

#[test]
fn the_remedy_for_a_shared_file_name_builds_both_variants() {
    let meta = "build:\n  force_use_keys: flavor\noutputs:\n  - name: app\n    files:\n      - f";
    let sandbox = flavored(&[
        ("meta.yaml", meta),
        ("build.sh", "cd $PREFIX; echo $flavor > f"),
    ]);
    sandbox.ok("repack build r");
    let mut contents = Vec::new();
    for file in sandbox.listed("channel") {
        contents.push(sandbox.packed(&format!("channel/linux-64/{file}"), "f"));
    }
    contents.sort();
    assert_eq!(contents, ["a\n", "b\n"]);
}

#[test]
fn a_key_that_changes_nothing_gives_one_package() {
    let wheel = format!(
        "source:\n  wheel: pyfoo\n  version: '1'\n  sha256: {}",
        "a".repeat(64)
    );
    let two_pythons = ("conda_build_config.yaml", "python:\n  - 3.11\n  - 3.12");
    let cases: &[&[(&str, &str)]] = &[
        &[
            ("meta.yaml", "# No flavor here."),
            ("build.sh", "touch $PREFIX/x  # for any $flavor"),
        ],
        &[("meta.yaml", "requirements:\n  run:\n    - flavor")],
        &[("meta.yaml", "requirements:\n  host:\n    - flavor >=1")],
        &[
            ("meta.yaml", ""),
            ("build.sh", "true"),
            ("tools/unused.sh", "echo $flavor"),
        ],
        &[
            ("meta.yaml", ""),
            ("build.sh", "cp $RECIPE_DIR/activate.sh $PREFIX"),
            ("activate.sh", "echo $flavor"),
        ],
        &[
            ("meta.yaml", "requirements:\n  build:\n    - python"),
            two_pythons,
        ],
        &[("meta.yaml", &wheel), two_pythons],
    ];
    for files in cases {
        assert_eq!(rendered_outputs(&flavored(files)), ["top"], "{files:?}");
    }
}

#[test]
fn a_common_output_is_made_by_each_variant_that_can_change_it() {
    let meta = "outputs:\n  - name: lib\n    script: lib.sh\n  - name: app\n    build:\n      string: {{ flavor }}";
    let sandbox = flavored(&[("meta.yaml", meta), ("lib.sh", "touch $PREFIX/x")]);
    assert_eq!(rendered_outputs(&sandbox), ["lib", "app", "app"]);

    let apart = [
        "lib flavor=a",
        "app flavor=a",
        "lib flavor=b",
        "app flavor=b",
    ];
    for script in ["lib.sh", "build.sh"] {
        let sandbox = flavored(&[
            ("meta.yaml", meta),
            ("lib.sh", ""),
            (script, "touch $PREFIX/$flavor"),
        ]);
        assert_eq!(rendered_outputs(&sandbox), apart, "{script}");
    }
}

#[test]
fn the_hash_is_conda_builds() {
    let sandbox = Sandbox::new();
    sandbox.recipe("a", "");
    sandbox.write(
        "variant.yaml",
        "channel_targets: conda-forge main\nunused: [1, 2]  # two values, one build\n",
    );
    let outputs = sandbox.ok("repack render a -m variant.yaml --json").json();
    assert_eq!(outputs.as_array().unwrap().len(), 1);
    assert_eq!(outputs[0]["build"], "ha770c72_0");
}

#[test]
fn variant_options_filter_zipped_rows_and_list_what_is_known() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "a",
        "build:\n  string: c{{ cuda_compiler_version }}_g{{ gcc }}",
    );
    sandbox.write(
        "a/conda_build_config.yaml",
        format!(
            "{TWO_CUDAS}gcc:\n  - 11\n  - 12\nzip_keys:\n  - - gcc\n    - cuda_compiler_version\n"
        ),
    );
    let outputs = sandbox.ok("repack render a --json").json();
    assert_eq!(outputs.as_array().unwrap().len(), 2);
    assert_eq!(outputs[0]["build"], "c11.8_g11");
    assert_eq!(outputs[1]["build"], "c12.0_g12");
    let arguments: Vec<_> = outputs[1]["variant_args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|argument| argument.as_str().unwrap())
        .collect();
    sandbox
        .ok(&format!("repack render a {}", arguments.join(" ")))
        .says("c12.0_g12")
        .omits("c11.8");
    sandbox
        .ok("repack render a --variant cuda11")
        .says("c11.8_g11")
        .omits("c12");
    sandbox
        .fails("repack render a --variant cuda13")
        .says("11.8, 12.0");
    sandbox
        .fails("repack render a --variant gcx=1")
        .says("there is no variant key `gcx`")
        .says("cuda_compiler_version, cxx_compiler, fortran_compiler, gcc");
    sandbox.run("repack render a --variant nonsense").exits(2);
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
