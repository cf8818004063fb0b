//! repack deletes or overwrites only what it made.

use crate::support::Sandbox;

#[test]
fn an_index_leaves_the_users_pages_alone() {
    let sandbox = Sandbox::new();
    for name in ["a", "b", "c"] {
        sandbox.package("site/linux-64", name, "1", "x");
    }
    let own = [
        "index.html",
        "packages/a.html",
        "packages/b.html",
        "packages/notes.html",
    ];
    for page in [own[0], own[1], own[3]] {
        sandbox.write(&format!("site/{page}"), "mine");
    }
    sandbox.ok("repack index site").omits("warning");
    sandbox.write("site/packages/b.html", "mine");
    sandbox.ok("rm site/linux-64/[bc]-1-0.conda; repack index site");
    for page in own {
        assert_eq!(sandbox.read(&format!("site/{page}")), "mine", "{page}");
    }
    assert!(!sandbox.path("site/packages/c.html").exists());
}

#[test]
fn what_must_make_way_for_the_index_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.package("site/linux-64", "a", "1", "x");
    sandbox.write("site/linux-64/repodata.json", r#"{"note": "by hand 1"}"#);
    sandbox.write("site/linux-64/current_repodata.json", "by hand 2");
    sandbox
        .ok("repack index site")
        .says("linux-64/repodata.json was not as repack had left it");
    assert_eq!(sandbox.searched("site"), "a-1");

    sandbox.ok("cp -r site copy; echo by hand 3 >>copy/packages/a.html");
    sandbox
        .ok("repack index copy")
        .says("packages/a.html was not")
        .omits("repodata");
    let kept = sandbox.ok("grep -rhoa 'by hand .' copy/.repack/displaced | sort");
    assert_eq!(kept.out, "by hand 1\nby hand 2\nby hand 3\n");
    sandbox
        .ok("rm copy/.repack/state; repack index copy")
        .omits("warning");
}
