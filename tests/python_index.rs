//! What a Python index may answer, and what repack then says.

use crate::support::http::{mock, response};
use crate::support::{Sandbox, fixtures};

const FILE: &str = "tiny-1.0-py3-none-any.whl";

/// Has [`FILE`], and the recipe `a` for it.
fn with_a_wheel() -> Sandbox {
    let sandbox = Sandbox::online();
    // The cache is shared between runs, and must not have this wheel yet.
    let unique = fastrand::u64(..).to_string();
    let files = [("tiny/include/tiny.h", unique.as_bytes())];
    sandbox.write(FILE, fixtures::wheel("tiny", "1.0", "", &files));
    let sha256 = sandbox.sha256(FILE);
    let source = format!("source: {{wheel: tiny, version: '1.0', sha256: {sha256}}}");
    sandbox.recipe("a", &source);
    sandbox
}

/// Gives the variable that names an index with one link. Its first `busy_for` answers are 429.
fn index(sandbox: &Sandbox, link_attributes: &str, busy_for: usize) -> String {
    let wheel = sandbox.bytes(FILE);
    let page = format!("<!DOCTYPE html><a {link_attributes}>tiny</a>");
    let url = mock(move |head, count| {
        if count < busy_for {
            response("429 Too Many Requests", "", b"")
        } else if head.starts_with("GET /tiny/ ") {
            response("200 OK", "Content-Type: text/html\r\n", page.as_bytes())
        } else {
            response("200 OK", "", &wheel)
        }
    });
    format!("PIP_INDEX_URL={url}")
}

#[test]
fn a_link_with_an_md5_gives_a_recipe_with_the_sha256() {
    let sandbox = with_a_wheel().with("PIP_REQUIRE_VIRTUALENV", "true");
    let md5 = sandbox.ok(&format!("md5sum {FILE}")).out;
    let index = index(&sandbox, &format!("href='/{FILE}#md5={}'", &md5[..32]), 0);
    sandbox.ok(&format!("{index} repack new tiny==1.0"));
    let recipe = sandbox.read("recipes/tiny/meta.yaml");
    assert!(recipe.contains(&sandbox.sha256(FILE)), "{recipe}");
}

#[test]
fn a_busy_index_is_asked_again_and_a_yanked_wheel_gets_a_warning() {
    let sandbox = with_a_wheel();
    let index = index(&sandbox, &format!("href='/{FILE}' data-yanked='faulty'"), 1);
    sandbox
        .ok(&format!("{index} repack build a"))
        .says("warning: the wheel tiny==1.0 is yanked from its index: faulty");
}

#[test]
fn a_refusal_and_a_missing_platform_are_called_by_their_names() {
    let sandbox = with_a_wheel();
    let closed = mock(|_, _| response("401 Unauthorized", "", b""));
    let closed = closed.replace("://", "://me:hunter2@");
    sandbox
        .fails(&format!("PIP_INDEX_URL={closed} repack build a"))
        .says("HTTP 401 Unauthorized")
        .omits("hunter2");
    let index = index(&sandbox, "href='/tiny-1.0-py3-none-win_amd64.whl'", 0);
    sandbox
        .fails(&format!("{index} repack build a"))
        .says("no wheel for this platform (linux-64");
}
