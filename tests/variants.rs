//! Variants: which keys make another package, its hash, and choosing among them.

use crate::support::Sandbox;
use crate::support::fixtures::TWO_CUDAS;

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
