//! The channel scenarios on a real S3 server, and those that only a store without locks has.

use std::sync::mpsc::channel;
use std::sync::{Mutex, Once};

use crate::channel::Place;
use crate::support::http::{self, closed_port};
use crate::support::tools::tool;
use crate::support::{Sandbox, eventually};

const LOCATION: &str = "s3://bucket/some/prefix";

fn with_credentials(sandbox: Sandbox, endpoint: &str) -> Sandbox {
    sandbox
        .with("AWS_ENDPOINT_URL", endpoint)
        .with("AWS_ACCESS_KEY_ID", "minioadmin")
        .with("AWS_SECRET_ACCESS_KEY", "minioadmin")
}

/// The scenario also gets the server's `host:port`.
fn in_a_bucket(scenario: impl FnOnce(&Place, &str)) {
    let host = format!("127.0.0.1:{}", closed_port());
    let sandbox = &with_credentials(Sandbox::new(), &format!("http://{host}"))
        .with("MINIO_BROWSER", "off")
        .with("MINIO_UPDATE", "off");
    let _server = sandbox.start(&format!(
        "{} server --address {host} storage",
        tool("minio")
    ));
    let curl = format!(
        "{} -fsS --aws-sigv4 aws:amz:us-east-1:s3 -u minioadmin:minioadmin http://{host}/bucket",
        tool("curl")
    );
    eventually(|| {
        (sandbox.run(&format!("sleep 0.2; {curl} -X PUT")).code == Some(0)).then_some(())
    });
    let put = |file: Option<&str>, key: &str| {
        drop(sandbox.ok(&format!(
            "{curl}/some/prefix/{key} {}",
            file.map_or("-X DELETE".into(), |file| format!("-T {file}"))
        )))
    };
    scenario(
        &Place {
            sandbox,
            location: LOCATION,
            put: &put,
        },
        &host,
    );
}

#[test]
fn packages_are_immutable_and_can_be_yanked() {
    in_a_bucket(|place, _| place.packages_are_immutable_and_can_be_yanked());
}

#[test]
fn changes_behind_its_back_are_found_and_repaired() {
    in_a_bucket(|place, _| place.changes_behind_its_back_are_found_and_repaired());
}

#[test]
fn bad_packages_are_named_and_good_ones_published() {
    in_a_bucket(|place, _| place.bad_packages_are_named_and_good_ones_published());
}

#[test]
fn eight_publishers_and_a_reader() {
    in_a_bucket(|place, _| place.eight_publishers_and_a_reader());
}

/// Publishes `b` through a proxy, and calls `meanwhile` while the first request that starts with `request` is held up.
fn publish_held_at(
    place: &Place,
    host: &str,
    request: &'static str,
    meanwhile: impl FnOnce(&mut crate::support::Running),
) -> bool {
    let ((arrived, on_arrival), (release, on_release)) = (channel(), channel::<()>());
    let (first, on_release) = (Once::new(), Mutex::new(on_release));
    let proxy = http::proxy(host.to_owned(), move |piece| {
        if piece.starts_with(request) {
            first.call_once(|| {
                arrived.send(()).unwrap();
                on_release.lock().unwrap().recv().unwrap_err();
            });
        }
    });
    let mut publisher = place.sandbox.start(&format!(
        "env AWS_ENDPOINT_URL={proxy} repack publish {} --to {LOCATION}",
        place.sandbox.package("in", "b", "1", "x")
    ));
    on_arrival
        .recv_timeout(std::time::Duration::from_secs(120))
        .unwrap();
    meanwhile(&mut publisher);
    drop(release);
    publisher.succeeds()
}

#[test]
fn a_paused_publisher_loses_no_package() {
    in_a_bucket(|place, host| {
        let publish = |name| {
            drop(place.sandbox.ok(&format!(
                "repack publish {} --to {LOCATION}",
                place.sandbox.package("in", name, "1", "x")
            )))
        };
        publish("a");
        assert!(publish_held_at(
            place,
            host,
            "PUT /bucket/some/prefix/linux-64/repodata",
            |_| publish("c")
        ));
        assert_eq!(place.listed(), ["a-1", "b-1", "c-1"]);
    });
}

#[test]
fn a_kill_right_after_the_first_index_file_changes_is_repaired() {
    in_a_bucket(|place, host| {
        let sandbox = place.sandbox;
        sandbox.ok(&format!(
            "repack publish {} --to {LOCATION}",
            sandbox.package("in", "a", "1", "x")
        ));
        assert!(!publish_held_at(
            place,
            host,
            "PUT /bucket/some/prefix/linux-64/repodata.json ",
            |publisher| { publisher.0.kill().unwrap() }
        ));
        sandbox.ok(&format!("repack index {LOCATION}"));
        assert_eq!(place.listed(), ["a-1", "b-1"]);
    });
}

#[test]
fn a_large_package_goes_up_in_parts_and_supplies_a_build() {
    in_a_bucket(|place, _| {
        let sandbox = place.sandbox;
        sandbox.recipe(
            "large",
            "build:\n  run_exports: large\n  script: head -c 40000000 /dev/urandom > $PREFIX/noise",
        );
        sandbox.recipe(
            "a",
            "build: {script: test -s $PREFIX/noise}\nrequirements: {host: large}",
        );
        sandbox.ok(&format!("repack build large --no-test --output-dir staging; repack publish staging/*/*.conda --to {LOCATION}; repack build a -c {LOCATION}"));
        assert_eq!(
            sandbox.packed_json("channel/*/a-*", "info/index.json")["depends"][0],
            "large"
        );
        let (_server, host) = sandbox.serve(LOCATION);
        assert_eq!(
            http::get(&host, "/linux-64/large-1.0-0.conda", &["Range: bytes=0-1"]).body,
            b"PK"
        );
        assert_eq!(
            [
                "/noarch/repodata.json",
                "/linux-64/repodata.json.bz2",
                "/.repack/state"
            ]
            .map(|path| http::get(&host, path, &[]).status),
            [200, 404, 404]
        );
    });
}

#[test]
fn a_store_that_ignores_conditions_is_refused() {
    let sandbox = with_credentials(
        Sandbox::new(),
        &http::mock(|head, _| {
            http::response(
                if head.starts_with("DELETE") {
                    "204 No Content"
                } else {
                    "200 OK"
                },
                "ETag: \"1\"\r\n",
                b"",
            )
        }),
    );
    sandbox
        .fails(&format!(
            "repack publish {} --to {LOCATION}",
            sandbox.package("in", "a", "1", "x")
        ))
        .says("ignores conditional writes");
}
