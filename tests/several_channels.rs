//! One server with named channels, and tokens that are limited to some of them.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::clients::{CLIENTS, install};
use crate::support::http::get;

pub const BOTH: &str = "--channel dev=dev --channel prod=prod";

/// Each has one package, which is named after it.
pub fn with_two_channels() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["dev", "prod"] {
        sandbox.package(&format!("{name}/linux-64"), &format!("of-{name}"), "1", "x");
    }
    sandbox
}

#[test]
fn a_limited_token_sees_nothing_of_the_other_channels() {
    let sandbox = with_two_channels();
    let everywhere = sandbox.add_token("everywhere");
    assert_eq!(sandbox.json("home/.config/repack/tokens.json")["format"], 1);
    let developer = sandbox.add_token("developer --scope write --channel dev");
    assert_eq!(sandbox.json("home/.config/repack/tokens.json")["format"], 2);
    assert!(
        sandbox
            .ok("repack token list")
            .out
            .trim_end()
            .ends_with("active  dev")
    );
    let (_server, host) = sandbox.serve(BOTH);

    let ask = |secret: &str, path: &str| {
        let reply = get(&host, &format!("/t/{secret}{path}"), &[]);
        (reply.status, String::from_utf8(reply.body).unwrap())
    };
    assert!(
        ask(&everywhere, "/").1.contains("prod/")
            && ask(&everywhere, "/prod/").1.contains("of-prod")
    );
    let (_, list) = ask(&developer, "/");
    assert!(list.contains("dev/") && !list.contains("prod"), "{list}");
    assert_eq!(ask(&developer, "/dev").0, 307);
    for path in [
        "",
        "/",
        "/linux-64/repodata.json",
        "/linux-64/of-prod-1-0.conda",
    ] {
        assert_eq!(
            ask(&developer, &format!("/prod{path}")),
            ask(&developer, &format!("/absent{path}"))
        );
        assert_eq!(ask(&developer, &format!("/dev/../prod{path}")).0, 404);
        assert_eq!(get(&host, &format!("/absent{path}"), &[]).status, 401);
    }

    let package = sandbox.package("in", "new", "1", "x");
    let publish = |secret: &str, channel: &str| {
        format!("REPACK_TOKEN={secret} repack publish {package} --to http://{host}/{channel}")
    };
    sandbox
        .fails(&publish(&developer, "prod"))
        .says("no such channel");
    sandbox
        .fails(&publish(&everywhere, "prod"))
        .says("can only read");
    sandbox.ok(&publish(&developer, "dev"));
    assert_eq!(sandbox.listed("prod"), ["of-prod-1-0.conda"]);
    sandbox.write_netrc(&developer);
    for client in CLIENTS {
        sandbox.ok(&install(
            &sandbox,
            client,
            &format!("http://{host}/dev"),
            "new",
            client,
        ));
    }

    let (_only, host) = sandbox.serve("prod");
    assert_eq!(get(&host, &format!("/t/{developer}/"), &[]).status, 404);
}

#[test]
fn channels_come_from_the_options_or_else_from_the_settings() {
    let sandbox = with_two_channels();
    sandbox.write("site/config.yaml", "serve: {channels: {stable: ../prod}}");
    for (arguments, path) in [("", "/stable"), ("--channel a=prod", "/a"), ("prod", "")] {
        let (_server, host) = sandbox.serve(&format!("--config site/config.yaml {arguments}"));
        assert_eq!(
            get(&host, &format!("{path}/linux-64/of-prod-1-0.conda"), &[]).status,
            200
        );
    }
    sandbox
        .run("repack serve --channel noarch=dev")
        .exits(2)
        .says("another meaning");
    sandbox.run("repack serve dev --channel a=dev").exits(2);
    sandbox
        .fails("repack serve --channel a=dev --channel a=prod")
        .says("two channels are called a");
    sandbox.write(
        "site/config.yaml",
        "serve:\n  channels:\n    My Channel: dev",
    );
    sandbox
        .fails("repack serve --config site/config.yaml")
        .says("cannot name a channel")
        .says("line");
}

#[test]
fn metrics_and_the_log_count_each_request_and_hide_other_channels() {
    let sandbox = with_two_channels();
    let everywhere = sandbox.add_token("everywhere");
    let developer = sandbox.add_token("developer --channel dev");
    let (_server, host) = sandbox.serve(&format!(
        "{BOTH} --log-format json --trusted-proxy 127.0.0.1"
    ));
    let size = sandbox.size("dev/linux-64/of-dev-1-0.conda");
    for channel in ["dev", "dev", "prod"] {
        let path = format!("/t/{everywhere}/{channel}/linux-64/of-{channel}-1-0.conda");
        assert_eq!(
            get(&host, &path, &["X-Forwarded-For: 192.0.2.7"]).status,
            200
        );
    }
    let log = sandbox.read("serve.log");
    let entry: serde_json::Value = serde_json::from_str(log.lines().nth(1).unwrap()).unwrap();
    let fields = ["client", "token", "path", "status", "bytes"].map(|field| entry[field].clone());
    assert_eq!(
        json!(fields),
        json!([
            "192.0.2.7",
            "everywhere",
            "/dev/linux-64/of-dev-1-0.conda",
            200,
            size
        ])
    );
    assert!(!log.contains(&everywhere));

    assert_eq!(get(&host, "/metrics", &[]).status, 401);
    let metrics = |secret: &str| {
        String::from_utf8(get(&host, &format!("/t/{secret}/metrics"), &[]).body).unwrap()
    };
    let of_dev = r#"{channel="dev",method="GET",status="200"}"#;
    let limited = metrics(&developer);
    for line in [
        format!("repack_requests_total{of_dev} 2\n"),
        format!("repack_response_bytes_total{of_dev} {}\n", 2 * size),
    ] {
        assert!(limited.contains(&line), "{limited}");
    }
    assert!(
        !limited.contains("prod") && !limited.contains(r#"status="401""#),
        "{limited}"
    );
    assert!(metrics(&everywhere).contains(r#"channel="prod""#));
}

#[test]
fn a_limited_token_does_not_learn_where_a_package_was_promoted_from() {
    let sandbox = with_two_channels();
    sandbox.ok("mv dev hush; repack index hush; repack promote of-dev --from hush --to prod");
    let everywhere = sandbox.add_token("everywhere");
    let limited = sandbox.add_token("limited --channel prod");
    sandbox.ok(
        "repack remove of-dev-1-0.conda --from prod; repack promote of-dev --from hush --to prod",
    );
    let (_server, host) = sandbox.serve("--channel hush=hush --channel prod=prod");
    let names_it = |secret: &str, path: &str| {
        let reply = get(&host, &format!("/t/{secret}/{path}"), &[]);
        assert_eq!(reply.status, 200, "{path}");
        String::from_utf8_lossy(&reply.body).contains("hush")
    };
    assert!(names_it(&everywhere, "prod/history.json"));
    let files = sandbox.ok("find prod -type f -not -path '*/.repack/*'").out;
    for path in files
        .lines()
        .chain(["", "metrics", "prod/history.json", "prod/trash.json"])
    {
        assert!(!names_it(&limited, path), "{path}");
    }
}
