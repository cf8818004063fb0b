//! The channel scenarios on a real S3 server, and those that only a store without locks has.

use std::sync::{Mutex, Once, mpsc};
use std::time::Duration;

use crate::channel::Place;
use crate::support::http::{self, closed_port};
use crate::support::tools::tool;
use crate::support::{Running, Sandbox, eventually};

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
    let create_bucket = format!("sleep 0.2; {curl} -X PUT");
    eventually(|| (sandbox.run(&create_bucket).code == Some(0)).then_some(()));
    let put = |file: &str, key: &str| {
        sandbox.ok(&format!("{curl}/some/prefix/{key} -T {file}"));
    };
    let delete = |key: &str| {
        sandbox.ok(&format!("{curl}/some/prefix/{key} -X DELETE"));
    };
    let place = Place {
        sandbox,
        location: LOCATION,
        put: &put,
        delete: &delete,
    };
    scenario(&place, &host);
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

/// Publishes `b` through a proxy, and calls `meanwhile` while the first request that starts with
/// `request` is held up. Says whether the publisher succeeded.
fn publish_held_at(
    place: &Place,
    host: &str,
    request: &'static str,
    meanwhile: impl FnOnce(&mut Running),
) -> bool {
    let (arrived, on_arrival) = mpsc::channel();
    let (release, on_release) = mpsc::channel::<()>();
    let on_release = Mutex::new(on_release);
    let first = Once::new();
    let proxy = http::proxy(host.to_owned(), move |piece| {
        if piece.starts_with(request) {
            first.call_once(|| {
                arrived.send(()).unwrap();
                on_release.lock().unwrap().recv().unwrap_err();
            });
        }
    });
    let publish = place.publish_new("b", "1");
    let publish = format!("env AWS_ENDPOINT_URL={proxy} {publish}");
    let mut publisher = place.sandbox.start(&publish);
    on_arrival.recv_timeout(Duration::from_secs(120)).unwrap();
    meanwhile(&mut publisher);
    drop(release);
    publisher.succeeds()
}

#[test]
fn a_paused_publisher_loses_no_package() {
    in_a_bucket(|place, host| {
        place.sandbox.ok(&place.publish_new("a", "1"));
        let request = "PUT /bucket/some/prefix/linux-64/repodata";
        let succeeded = publish_held_at(place, host, request, |_| {
            place.sandbox.ok(&place.publish_new("c", "1"));
        });
        assert!(succeeded);
        assert_eq!(place.listed(), ["a-1", "b-1", "c-1"]);
    });
}

#[test]
fn a_kill_right_after_the_first_index_file_changes_is_repaired() {
    in_a_bucket(|place, host| {
        place.sandbox.ok(&place.publish_new("a", "1"));
        let request = "PUT /bucket/some/prefix/linux-64/repodata.json ";
        let succeeded = publish_held_at(place, host, request, |publisher| {
            publisher.0.kill().unwrap();
        });
        assert!(!succeeded);
        place.sandbox.ok(&format!("repack index {LOCATION}"));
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
        sandbox.ok("repack build large --no-test --output-dir staging");
        sandbox.ok(&place.publish("staging/*/*.conda"));
        sandbox.ok(&format!("repack build a -c {LOCATION}"));
        let index = sandbox.packed_json("channel/*/a-*", "info/index.json");
        assert_eq!(index["depends"][0], "large");

        let (_server, host) = sandbox.serve(LOCATION);
        let start = http::get(&host, "/linux-64/large-1.0-0.conda", &["Range: bytes=0-1"]);
        assert_eq!(start.body, b"PK");
        for (path, status) in [
            ("/noarch/repodata.json", 200),
            ("/linux-64/repodata.json.bz2", 404),
            ("/.repack/state", 404),
        ] {
            assert_eq!(http::get(&host, path, &[]).status, status, "{path}");
        }
    });
}

#[test]
fn a_store_that_ignores_conditions_is_refused() {
    let accepts_everything = http::mock(|head, _| {
        let status = if head.starts_with("DELETE") {
            "204 No Content"
        } else {
            "200 OK"
        };
        http::response(status, "ETag: \"1\"\r\n", b"")
    });
    let sandbox = with_credentials(Sandbox::new(), &accepts_everything);
    let package = sandbox.package("in", "a", "1", "x");
    sandbox
        .fails(&format!("repack publish {package} --to {LOCATION}"))
        .says("ignores conditional writes");
}
