//! Git sources.

use crate::support::Sandbox;
use crate::support::http::{mock, response};

/// Commits all that is in `repositories/NAME`, and publishes it as `served/NAME.git`.
fn commit_and_serve(sandbox: &Sandbox, name: &str) {
    sandbox.ok(&format!(
        "cd repositories/{name}; git init -q; git add .; \
         git -c user.name=a -c user.email=a@a commit -qm a; \
         served=../../served/{name}.git; rm -rf $served; \
         git clone -q --bare . $served; git -C $served update-server-info"
    ));
}

/// Makes the repository `child`, as it is now, a submodule of `parent`, by a relative URL.
fn add_submodule(sandbox: &Sandbox, parent: &str, child: &str) {
    sandbox.write(
        &format!("repositories/{parent}/.gitmodules"),
        format!("[submodule \"{child}\"]\npath = {child}\nurl = ../{child}.git\n"),
    );
    sandbox.ok(&format!(
        "git clone -q repositories/{child} repositories/{parent}/{child}"
    ));
    commit_and_serve(sandbox, parent);
}

#[test]
fn a_git_source_brings_its_submodules_at_their_recorded_commits() {
    let sandbox = Sandbox::new();
    sandbox.write("repositories/inner/data", "recorded");
    commit_and_serve(&sandbox, "inner");
    add_submodule(&sandbox, "middle", "inner");
    add_submodule(&sandbox, "outer", "middle");
    sandbox.write("repositories/inner/data", "newer");
    commit_and_serve(&sandbox, "inner");

    // git takes no submodule from a folder, so the repositories go over HTTP.
    let served = sandbox.path("served");
    let url = mock(move |head, _| {
        let path = head.split([' ', '?']).nth(1).unwrap();
        match std::fs::read(served.join(&path[1..])) {
            Ok(bytes) => response("200 OK", "", &bytes),
            Err(_) => response("404 Not Found", "", b""),
        }
    });
    sandbox.recipe(
        "a",
        &format!(
            "source:\n  git_url: {url}/outer.git\nbuild:\n  script: cp middle/inner/data $PREFIX"
        ),
    );
    sandbox.ok("repack build a");
    assert_eq!(sandbox.packed("channel/*/a-*", "data"), "recorded");
}

#[test]
fn a_deleted_branch_or_tag_is_gone_but_its_commit_can_be_repeated() {
    let sandbox = Sandbox::new();
    let commit = "git -c user.name=a -c user.email=a@a commit -qm a";
    sandbox.ok(&format!(
        "git init -q repository; cd repository; {commit} --allow-empty; \
         git checkout -qb topic; echo x > data; git add data; {commit}; git tag v1; git checkout -q -"
    ));
    for (name, revision) in [("a", "topic"), ("b", "v1")] {
        let source = format!("source: {{git_url: ../repository, git_rev: {revision}}}");
        sandbox.recipe(
            name,
            &format!("{source}\nbuild: {{script: cp data $PREFIX}}"),
        );
    }
    sandbox.ok("repack build a --output-dir first");

    sandbox.ok("cd repository; git branch -D topic; git tag -d v1");
    sandbox
        .fails("repack build a")
        .says("no branch, tag or commit `topic`");
    sandbox
        .fails("repack build b")
        .says("no branch, tag or commit `v1`");

    // git collects garbage by itself, sooner or later.
    sandbox.ok(
        "for mirror in home/.cache/repack/sources/git-*/; do git -C $mirror gc --prune=now; done",
    );
    sandbox.ok("repack build a --output-dir again --locked first/*/a-*");
    sandbox.ok("cmp first/*/a-* again/*/a-*");
}
