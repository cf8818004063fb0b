//! The corners of `meta.yaml` that conda-build's own tests reach. Expected values are conda-build's.

use serde_json::json;

use crate::support::Sandbox;

#[test]
fn a_default_compiler_is_hashed() {
    let sandbox = Sandbox::new();
    sandbox.recipe("a", "requirements:\n  build:\n    - {{ compiler('c') }}");
    assert_eq!(sandbox.rendered_names(""), ["a-1.0-h9bf148f_0"]);
}

#[test]
fn a_minor_pin_on_numpy_is_in_the_prefix_and_not_in_the_hash() {
    let sandbox = Sandbox::new();
    sandbox.write("a/conda_build_config.yaml", "numpy:\n  - 1.25\n  - 1.26");
    sandbox.recipe("a", "requirements:\n  host:\n    - numpy\n  run:\n    - {{ pin_compatible('numpy', max_pin='x.x') }}");
    assert_eq!(
        sandbox.rendered_names(""),
        ["a-1.0-np125_0", "a-1.0-np126_0"]
    );
}

#[test]
fn selectors_apply_to_imported_templates() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a/values.j2",
        "{% set n = 1 %}  # [linux]\n{% set n = 2 %}  # [win]",
    );
    sandbox.recipe(
        "a",
        "{% import 'values.j2' as values %}\nbuild:\n  number: {{ values.n }}",
    );
    assert_eq!(sandbox.rendered_names(""), ["a-1.0-1"]);
    assert_eq!(
        sandbox.rendered_names("--target-platform win-64"),
        ["a-1.0-2"]
    );
}

#[test]
fn an_undefined_name_is_blamed_and_not_its_filter() {
    let sandbox = Sandbox::new();
    for expression in [
        "missing|int",
        "missing | replace('a', 'b')",
        "missing|lower|int",
    ] {
        sandbox.recipe("a", &format!("build:\n  number: {{{{ {expression} }}}}"));
        sandbox
            .fails("repack render a")
            .says("meta.yaml:5: `missing` is undefined");
    }
}

#[test]
fn files_beside_the_recipe_append_to_it_and_clobber_it() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "a",
        "requirements:\n  run:\n    - own\ntest:\n  commands:\n    - own",
    );
    sandbox.write("a/requirements.txt", "unused");
    sandbox.write(
        "a/recipe_append.yaml",
        "requirements:\n  run:\n    - more\n    - never  # [win]",
    );
    sandbox.write(
        "a/recipe_clobber.yaml",
        "package:\n  version: 2.10\ntest:\n  commands:\n    - other",
    );
    let rows = sandbox.ok("repack render a --solve --json --strict").json();
    assert_eq!(rows[0]["version"], "2.10");
    assert_eq!(rows[0]["depends"], json!(["more", "own"]));
    assert_eq!(rows[0]["test_commands"], json!(["other"]));
    sandbox.write("a/recipe_clobber.yaml", "build:\n  number: many");
    sandbox
        .fails("repack render a")
        .says("recipe_clobber.yaml:2: `build/number`");
}

#[test]
fn requirements_txt_stands_in_for_run_requirements() {
    let sandbox = Sandbox::new();
    sandbox.recipe("a", "");
    sandbox.write(
        "a/requirements.txt",
        "# a comment\r\nb >=2\r\n\r\nc  # why\r\n",
    );
    let rows = sandbox.ok("repack render a --solve --json").json();
    assert_eq!(rows[0]["depends"], json!(["b >=2", "c"]));
}

#[test]
fn a_merged_environment_has_the_host_requirements() {
    let sandbox = Sandbox::new();
    sandbox.package("upstream/linux-64", "tool", "1", "");
    sandbox.package("upstream/linux-64", "base", "2.5", "");
    sandbox.recipe("a", "build:\n  merge_build_host: true\n  script: ls $PREFIX/share/tool.txt $BUILD_PREFIX/share/base.txt\n  run_exports:\n    - {{ pin_compatible('base') }}\nrequirements: {build: tool, host: base}");
    sandbox.ok("repack index upstream && repack build a");
    assert_eq!(
        sandbox.packed_json("channel/*/a-*", "info/run_exports.json"),
        json!({"weak": ["base >=2.5,<3.0a0"]})
    );
}

#[test]
fn a_cross_build_takes_no_tool_from_a_sibling() {
    let sandbox = Sandbox::new();
    sandbox.package("upstream/linux-64", "one", "0.1", "");
    sandbox.package("upstream/linux-64", "two", "0.1", "");
    let output = |name, tool| format!("  - {{name: {name}, requirements: {{build: {tool}}}}}\n");
    sandbox.recipe(
        "a",
        &format!("outputs:\n{}{}", output("one", "two"), output("two", "one")),
    );
    sandbox.fails("repack render a").says("each need the other");
    sandbox.ok("repack index upstream && repack build a --target-platform linux-ppc64le");
}

#[test]
fn nothing_invalid_is_published_in_either_format() {
    let sandbox = Sandbox::new();
    for (name, version, run, culprit) in [
        ("a--b", "1", "c", "a--b"),
        ("a", "1.0RC1", "c", "1.0RC1"),
        ("a", "1", "c >=1.0 <2", "c >=1.0 <2"),
    ] {
        for file in ["meta.yaml", "recipe.yaml"] {
            sandbox.write(file, format!("package:\n  name: {name}\n  version: '{version}'\nrequirements:\n  run:\n    - {run}"));
            sandbox
                .fails(&format!("repack render {file}"))
                .says(&format!("{file}:"))
                .says(culprit);
        }
    }
    sandbox.recipe(
        "a",
        "requirements:\n  run:\n    - {{ pin_compatible('c', lower_bound='1') }} <2",
    );
    sandbox
        .fails("repack build a")
        .says("would be published with `c >=1,<2.0a0 <2`");
}

#[test]
fn an_output_may_write_build_keys_beside_its_name() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a/conda_build_config.yaml",
        "other_tool:\n  nested: {key: value}",
    );
    sandbox.recipe(
        "a",
        "outputs:\n  - {name: b, noarch: generic, string: own, track_features: slow}",
    );
    sandbox.ok("repack build a --strict");
    assert_eq!(
        sandbox.packed_json("channel/noarch/b-1.0-own.conda", "info/index.json")["track_features"],
        "slow"
    );
}

#[test]
fn a_readme_and_a_prelink_message_are_packaged() {
    let sandbox = Sandbox::new();
    sandbox.write("a/README.md", "read me");
    sandbox.write("a/note.txt", "mind");
    sandbox.recipe("a", "about: {readme: README.md, prelink_message: note.txt}");
    sandbox.ok("repack build a --strict");
    assert_eq!(sandbox.packed("channel/*/a-*", "info/README.md"), "read me");
    assert_eq!(
        sandbox.packed("channel/*/a-*", "info/prelink_messages/note.txt"),
        "mind"
    );
}

#[test]
fn scripts_get_the_top_levels_name_and_an_environment_that_conda_knows() {
    let sandbox = Sandbox::new();
    sandbox.write("a/conda_build_config.yaml", "perl: 5.32.1\nr_base: '4.4'");
    sandbox.write("a/b.sh", "test -f $PREFIX/conda-meta/history\necho $TOP_PKG_NAME $PKG_NAME $PERL_VER $CONDA_R >$PREFIX/said");
    sandbox.recipe("a", "outputs: [{name: b, script: b.sh}]");
    sandbox.ok("repack build a");
    assert_eq!(sandbox.packed("channel/*/b-*", "said"), "a b 5.32 4.4\n");
    assert_eq!(sandbox.packed("channel/*/b-*", "info/files"), "said\n");
}

#[test]
fn imports_are_written_in_the_language_of_the_package() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "perl-a",
        "test: {imports: [A::B, {lang: r, imports: [stats]}]}",
    );
    sandbox.ok("repack build perl-a --no-test");
    assert_eq!(
        sandbox.packed("channel/*/perl-a-*", "info/test/run_test.pl"),
        "use A::B;\n"
    );
    assert_eq!(
        sandbox.packed("channel/*/perl-a-*", "info/test/run_test.r"),
        "library(stats)\n"
    );
}

#[test]
fn the_rendered_recipe_keeps_about_and_extra() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "tiny",
        "about:\n  summary: Small\nextra:\n  owner: gpu-team",
    );
    sandbox.ok("repack build tiny");
    let rendered = sandbox.packed("channel/linux-64/tiny-*", "info/recipe/meta.yaml");
    assert!(
        rendered.contains("\nabout:\n  summary: Small\n"),
        "{rendered}"
    );
    assert!(
        rendered.contains("\nextra:\n  owner: gpu-team\n"),
        "{rendered}"
    );
}

#[test]
fn tests_see_the_version_of_an_installed_language() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "perl/meta.yaml",
        "package:\n  name: perl\n  version: 5.32.1\n",
    );
    sandbox.recipe("tiny", "requirements:\n  run:\n    - perl\ntest:\n  commands:\n    - test $PERL_VER-$CONDA_PERL = 5.32-5.32");
    sandbox
        .ok("repack build perl && repack build tiny")
        .says("test scripts passed");
}

#[test]
fn a_sibling_that_is_pinned_only_to_run_is_not_hashed() {
    let sandbox = Sandbox::new();
    sandbox.write("a/conda_build_config.yaml", "liba:\n  - 1");
    let output = |name: &str, list: &str| {
        format!(
            "\n  - name: {name}\n    requirements:\n      {list}:\n        - {{{{ pin_subpackage('liba') }}}}"
        )
    };
    let outputs = output("runs", "run") + &output("limits", "run_constrained");
    sandbox.recipe("a", &format!("outputs:\n  - name: liba{outputs}"));
    assert_eq!(
        sandbox.rendered_names(""),
        ["liba-1.0-0", "runs-1.0-0", "limits-1.0-hb82e886_0"]
    );
}

#[test]
fn the_recipes_own_virtual_packages_are_hashed_without_a_solve() {
    let sandbox = Sandbox::new();
    sandbox.recipe("a", "requirements:\n  run:\n    - __glibc 2.17");
    assert_eq!(sandbox.rendered_names(""), ["a-1.0-h9ebbb61_0"]);
    assert_eq!(sandbox.rendered_names("--solve"), ["a-1.0-h9ebbb61_0"]);
}

#[test]
fn the_build_strings_prefix_shows_the_version_that_was_solved() {
    let sandbox = Sandbox::new();
    sandbox.package("upstream/linux-64", "lua", "5.4.6", "");
    sandbox.ok("repack index upstream");
    sandbox.recipe(
        "a",
        "requirements:\n  host:\n    - lua >=5.1\n  run:\n    - lua",
    );
    assert_eq!(sandbox.rendered_names("--solve"), ["a-1.0-lua54_0"]);
    sandbox.ok("repack build a");
    sandbox.ok("repack build a --locked channel/linux-64/a-1.0-lua54_0.conda --output-dir again");
}

#[test]
fn a_tests_requirements_must_install_even_with_nothing_to_run() {
    let sandbox = Sandbox::new();
    sandbox.recipe("a", "test:\n  requires:\n    - absent");
    sandbox.fails("repack build a").says("absent");
}

#[test]
fn an_empty_package_with_python_among_its_tools_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.package("upstream/linux-64", "python", "3.12.1", "");
    sandbox.ok("repack index upstream");
    let requirements = "requirements:\n  build:\n    - python\n  host:\n    - python";
    sandbox.recipe(
        "a",
        &format!("build:\n  script: touch $BUILD_PREFIX/module.py\n{requirements}"),
    );
    sandbox
        .fails("repack build a")
        .says("a/meta.yaml:6: a is empty");
}

#[test]
fn render_says_when_a_build_string_is_not_final() {
    let sandbox = Sandbox::new();
    sandbox.recipe("plain", "");
    sandbox.recipe("compiled", "requirements: {build: [sysroot]}");
    let note = "--solve shows the final one";
    sandbox.ok("repack render plain").omits(note);
    sandbox.ok("repack render compiled").says(note);
}

#[test]
fn the_hash_is_refused_outside_a_build_string() {
    let sandbox = Sandbox::new();
    for rest in [
        "build:\n  run_exports: a 1.0 h{{ PKG_HASH }}_0",
        "build:\n  script: echo {{ PKG_HASH }}",
        "outputs:\n  - {name: b, requirements: {run: 'c 1 h{{ PKG_HASH }}_0'}}",
        "about:\n  summary: Build {{ PKG_HASH }}",
    ] {
        sandbox.recipe("a", rest);
        sandbox
            .fails("repack render a")
            .says("meta.yaml:5: `PKG_HASH` has a value only in `build/string`");
    }
    let kept = "{name: b, string: 'h{{ PKG_HASH }}'}";
    let skipped = "{name: c, build: {skip: true, script: 'echo {{ PKG_HASH }}'}}";
    sandbox.recipe("a", &format!("outputs:\n  - {kept}\n  - {skipped}"));
    sandbox.ok("repack render a").omits("PKG_HASH");
}

#[test]
fn an_outputs_own_alternatives_get_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("a/conda_build_config.yaml", "origin: redist");
    let extra = "extra: {repack: {alternatives: origin}}";
    let outputs = format!("outputs:\n  - name: b\n    {extra}");
    sandbox.recipe("a", &outputs);
    sandbox
        .ok("repack render a")
        .says("meta.yaml:6: `outputs/extra/repack/alternatives` has no effect");
    sandbox.recipe("a", &format!("{outputs}\n{extra}"));
    sandbox.ok("repack render a --strict");
}

#[test]
fn an_included_file_has_the_limit_on_operators() {
    let sandbox = Sandbox::new();
    let sum = "1+".repeat(501);
    sandbox.write("a/build.j2", format!("build:\n  number: {{{{ {sum}1 }}}}"));
    sandbox.recipe("a", "{% include 'build.j2' %}");
    sandbox
        .fails("repack render a")
        .says("build.j2:2: this expression is over the limit of 500 operators");
}
