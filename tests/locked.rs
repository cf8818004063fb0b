//! `--locked` repeats a package, or refuses.

use crate::support::Sandbox;

const AGAIN: &str = "rm -rf again; repack build a --output-dir again --locked first/*/a-*";

#[track_caller]
fn assert_repeated(sandbox: &Sandbox) {
    sandbox.ok(&format!("{AGAIN}; cmp first/*/a-* again/*/a-*"));
    assert_eq!(sandbox.listed("again"), sandbox.listed("first"));
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, difference: &str) {
    sandbox.fails(AGAIN).says(difference);
    assert!(sandbox.listed("again").is_empty());
}

#[test]
fn the_recorded_environments_are_taken_down_to_their_hashes() {
    let sandbox = Sandbox::new();
    let publish = |version, contents| {
        let package = sandbox.package("in", "tool", version, contents);
        sandbox.ok(&format!("repack publish {package} --to upstream --force"))
    };
    sandbox.recipe(
        "a",
        "build: {script: cp $PREFIX/share/tool.txt $PREFIX/used}\nrequirements: {host: tool}",
    );
    publish("1", "1");
    sandbox.ok("SOURCE_DATE_EPOCH=1700000000 repack build a --output-dir first");
    publish("2", "2");
    sandbox.ok("repack build a --output-dir later");
    assert_eq!(sandbox.packed("later/*/a-*", "used"), "2");
    assert_repeated(&sandbox);
    publish("1", "replaced");
    assert_refused(&sandbox, "tool");
}

#[test]
fn the_recorded_variant_alternative_and_compression_are_taken() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a/conda_build_config.yaml",
        "origin: [one, two]\nflavor: [x, y]",
    );
    sandbox.recipe(
        "a",
        "source: {url: '../{{ origin }}'}
build: {script: 'cp {{ origin }} $PREFIX/{{ flavor }}'}
extra: {repack: {alternatives: [origin]}}",
    );
    sandbox.ok("echo 2 > two; repack build a --output-dir first --variant flavor=y --compression fast; echo 1 > one");
    assert_repeated(&sandbox);
    sandbox
        .fails(&format!("{AGAIN} --variant origin=one"))
        .says("its variant is flavor=y, origin=two");
    sandbox
        .fails(&format!("{AGAIN} --compression max"))
        .says("it was packed with --compression fast");
    sandbox.ok("echo 3 > two");
    assert_refused(&sandbox, "the sha256 of two");
    sandbox.ok("rm two");
    assert_refused(&sandbox, "cannot reach");
}

#[test]
fn the_recorded_commit_is_taken_after_its_branch_has_moved() {
    let sandbox = Sandbox::new();
    let commit = "(cd repository; echo x >> f; git add f; git -c user.name=a -c user.email=a@a commit -qm next)";
    sandbox.recipe(
        "a",
        "source: {git_url: ../repository}\nbuild: {script: cp f $PREFIX}",
    );
    sandbox.ok(&format!(
        "git init -q repository; {commit}; repack build a --output-dir first; {commit}"
    ));
    assert_repeated(&sandbox);
}

#[test]
fn a_payload_that_was_reused_keeps_its_earlier_date() {
    let sandbox = Sandbox::new();
    sandbox.ok("head -c 5000000 /dev/urandom > data");
    sandbox.recipe(
        "a",
        "source: {path: ../data}\nbuild: {script: cp data $PREFIX}",
    );
    sandbox
        .ok("repack build a --output-dir earlier; sleep 1; repack build a --output-dir first")
        .says("earlier build");
    assert_repeated(&sandbox);
}

#[test]
fn another_recipe_or_another_result_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.recipe("a", "build: {script: date +%N > $PREFIX/a}");
    sandbox.ok("repack build a --output-dir first");
    assert_refused(&sandbox, "a differs");
    sandbox.recipe("a", "build: {script: touch $PREFIX/a}");
    assert_refused(&sandbox, "the recipe's meta.yaml differs");
    sandbox.recipe("a", "build: {number: 1}");
    assert_refused(
        &sandbox,
        "no output has its name, version, build string and platform",
    );
}

#[test]
fn the_siblings_of_a_recorded_package_are_repeated_too() {
    let sandbox = Sandbox::new();
    sandbox.recipe("a", "outputs: [{name: a}, {name: b}]");
    sandbox.ok("SOURCE_DATE_EPOCH=1700000000 repack build a --output-dir first --compression fast");
    assert_repeated(&sandbox);
    sandbox.ok("cmp first/*/b-* again/*/b-*");
}
