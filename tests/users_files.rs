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
    // The shard index has the second in which it was written.
    sandbox
        .ok("rm copy/.repack/state; sleep 1; repack index copy")
        .omits("warning");
}

const TOUCH: &str = "build: {script: touch $PREFIX/a}";

#[test]
fn the_cache_sweeps_only_its_own_entries() {
    let parts = [
        "work", "unpacked", "payloads", "imports", "sources", "packages", "tools", "repodata",
        "metadata", "proxy",
    ];
    let mut own = vec!["notes.txt".to_owned()];
    for part in parts {
        own.extend((1..=5).map(|number| format!("{part}/run-{number}/results.csv")));
        own.extend([format!("{part}/pixi.lock"), format!("{part}/20261231")]);
    }
    // The user's files may come first, or after the cache.
    for (first, cache) in [
        ("true", "scratch/repack-cache"),
        ("repack build a", "scratch"),
    ] {
        let sandbox = Sandbox::new().with("REPACK_CACHE_DIR", "scratch");
        sandbox.recipe("a", TOUCH);
        sandbox.recipe("b", "build: {script: exit 1}");
        sandbox.ok(first);
        for path in &own {
            sandbox.write(&format!("scratch/{path}"), "mine");
        }
        sandbox.ok("repack build a");
        sandbox.fails("repack build b");
        sandbox.ok(&format!(
            "ls {cache}/work/b-*/.kept {cache}/CACHEDIR.TAG; repack cache prune --all"
        ));
        sandbox.run(&format!("ls -d {cache}/work/b-*")).exits(2);
        for path in &own {
            assert_eq!(sandbox.read(&format!("scratch/{path}")), "mine", "{path}");
        }
    }
}

#[test]
fn a_token_file_stays_a_link_and_its_namesakes_stay_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("pixi.lock", "mine");
    sandbox.add_token("ci --tokens real.json");
    sandbox.ok("ln -s real.json pixi; repack token revoke ci --tokens pixi");
    sandbox
        .ok("repack token list --tokens real.json")
        .says("revoked");
    assert_eq!(sandbox.read("pixi.lock"), "mine");
}

#[test]
fn a_recipe_is_not_exported_over_one_that_a_detour_leads_to() {
    let sandbox = Sandbox::new();
    sandbox.write("own/meta.yaml", "mine");
    sandbox
        .fails("repack export cudnn -o absent/../own")
        .says("exists");
    assert_eq!(sandbox.read("own/meta.yaml"), "mine");
}

#[test]
fn a_git_source_leaves_the_repository_of_a_copied_worktree_alone() {
    let sandbox = Sandbox::new();
    sandbox.ok("for name in own other; do
          git init -qb main $name; touch $name/$name; git -C $name add .
          git -C $name -c user.name=t -c user.email=t@example.com commit -qm $name
        done
        git -C own worktree add -qb topic ../tree");
    sandbox.recipe(
        "a",
        &format!("source: [{{path: ../tree}}, {{git_url: ../other}}]\n{TOUCH}"),
    );
    sandbox.ok("repack build a");
    assert_eq!(
        sandbox.ok("git -C tree branch --all --show-current").out,
        "topic\n"
    );
}
