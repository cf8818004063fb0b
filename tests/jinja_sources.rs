//! Recipes whose Jinja reads files and git repositories.

use crate::support::Sandbox;

const COMMIT: &str = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m x";

impl Sandbox {
    /// `repo`, whose head is two commits after the tag `v1.4`. Gives its hash.
    fn repository(&self) -> String {
        self.write("repo/version.h", "#define VERSION \"1.4.2\"\n");
        let line = format!(
            "cd repo; git init -q; git add .; {COMMIT}; git tag v1.4; {COMMIT}; {COMMIT}; git rev-parse HEAD"
        );
        self.ok(&line).out.trim().to_owned()
    }

    fn versioned(&self, version: &str, rest: &str) {
        let recipe = format!("package:\n  name: a\n  version: {version}\n{rest}\n");
        self.write("a/meta.yaml", recipe);
    }
}

#[test]
fn git_variables_reach_jinja_and_scripts() {
    let sandbox = Sandbox::new();
    let commit = sandbox.repository();
    let build = "build:\n  number: {{ environ.get('GIT_DESCRIBE_NUMBER', 0)|int + 1 }}\n  script: echo $GIT_FULL_HASH $GIT_DESCRIBE_TAG > $PREFIX/from";
    for source in ["git_url", "path"] {
        let rest = format!("source:\n  {source}: ../repo\n{build}");
        sandbox.versioned("{{ GIT_DESCRIBE_TAG[1:] }}", &rest);
        assert_eq!(sandbox.rendered_names(""), ["a-1.4-3"]);
        sandbox.ok("repack build a --force");
        let from = sandbox.packed("channel/*/a-1.4-3.conda", "from");
        assert_eq!(from, format!("{commit} v1.4\n"));
    }
}

#[test]
fn a_repository_without_tags_has_no_description() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.ok("git -C repo tag -d v1.4");
    sandbox.versioned("{{ GIT_DESCRIBE_TAG }}", "source:\n  git_url: ../repo");
    sandbox
        .fails("repack render a")
        .says("a/meta.yaml:3: `GIT_DESCRIBE_TAG` is undefined")
        .says("with a tag");
}

#[test]
fn files_are_read_from_the_sources_and_from_the_recipes_folder() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.write("a/site.toml", "[build]\nnumber = 7");
    sandbox.ok("tar -czf a/src.tar.gz repo/version.h");
    let version = r#"{{ load_file_regex('version.h', 'VERSION "(.+)"').group(1) }}"#;
    let build =
        "build:\n  number: {{ load_file_data('site.toml', from_recipe_dir=True).build.number }}";
    for source in ["path: ../repo", "url: src.tar.gz", "git_url: ../repo"] {
        sandbox.versioned(version, &format!("source:\n  {source}\n{build}"));
        assert_eq!(sandbox.rendered_names(""), ["a-1.4.2-7"], "{source}");
    }
    sandbox.versioned(version, "source:\n  path: .");
    sandbox
        .fails("repack render a")
        .says("a/meta.yaml:3: ")
        .says("no file `version.h` in the sources");
}

#[test]
fn a_plain_render_fetches_nothing_and_guesses_nothing() {
    let sandbox = Sandbox::new();
    sandbox.versioned(
        "{{ environ.get('GIT_DESCRIBE_TAG', '0') }}",
        "source:\n  git_url: http://127.0.0.1:1/repo.git",
    );
    sandbox
        .fails("repack render a")
        .says("neither local nor in the cache")
        .says("render --solve");
}

#[test]
fn what_would_run_a_script_is_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("a/setup.py", "open('ran', 'w')");
    sandbox.versioned("{{ load_setup_py_data(from_recipe_dir=True).version }}", "");
    sandbox
        .fails("repack render a")
        .says("`load_setup_py_data` is not supported")
        .says("load_file_regex");
    sandbox.versioned("{{ datetime.date.today().year }}", "");
    sandbox
        .fails("repack render a")
        .says("`datetime` is not supported");
    sandbox.ok("test ! -e ran -a ! -e a/ran");
}

#[test]
fn jinja_sees_script_env() {
    let sandbox = Sandbox::new().with("SITE", "lab");
    sandbox.recipe(
        "a",
        "build:\n  string: {{ SITE }}_{{ ROOM }}\n  script_env:\n    - SITE\n    - ROOM=5",
    );
    assert_eq!(sandbox.rendered_names(""), ["a-1.0-lab_5"]);
}

#[test]
fn a_source_that_jinja_reads_may_be_named_by_the_packages_version() {
    let sandbox = Sandbox::new();
    sandbox.write("a-1.0/build.toml", "number = 7");
    sandbox.recipe(
        "a",
        "source:\n  path: ../{{ PKG_NAME }}-{{ PKG_VERSION }}\nbuild:\n  number: {{ load_file_data('build.toml').number }}",
    );
    assert_eq!(sandbox.rendered_names(""), ["a-1.0-7"]);
}

#[test]
fn an_included_file_may_read_the_sources() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.recipe("a", "source:\n  git_url: ../repo\n{% include 'build.j2' %}");
    for (expression, name) in [
        ("environ.get('GIT_DESCRIBE_TAG', '0')", "a-1.0-v1.4"),
        (
            "load_file_regex('version.h', '1.4..').group()",
            "a-1.0-1.4.2",
        ),
    ] {
        sandbox.write(
            "a/build.j2",
            format!("build:\n  string: {{{{ {expression} }}}}"),
        );
        assert_eq!(sandbox.rendered_names(""), [name]);
    }
}
