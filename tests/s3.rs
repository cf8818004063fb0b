//! The channel scenarios on a real S3 server, and those that only a store without locks has.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Once, mpsc};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::channel::Place;
use crate::kills::assert_sound;
use crate::lifecycle;
use crate::support::http::{self, closed_port};
use crate::support::tools::tool;
use crate::support::{Running, Sandbox, eventually, fixtures};

const LOCATION: &str = "s3://bucket/some/prefix";

fn with_credentials(sandbox: Sandbox, endpoint: &str) -> Sandbox {
    sandbox
        .with("AWS_ENDPOINT_URL", endpoint)
        .with("AWS_ACCESS_KEY_ID", "minioadmin")
        .with("AWS_SECRET_ACCESS_KEY", "minioadmin")
}

/// Ends with the bucket's URL.
fn signed_curl(host: &str) -> String {
    format!(
        "{} -fsS --aws-sigv4 aws:amz:us-east-1:s3 -u minioadmin:minioadmin http://{host}/bucket",
        tool("curl")
    )
}

/// The scenario also gets the server's `host:port`.
pub fn in_a_bucket(scenario: impl FnOnce(&Place, &str)) {
    let host = format!("127.0.0.1:{}", closed_port());
    let sandbox = &with_credentials(Sandbox::new(), &format!("http://{host}"))
        .with("MINIO_BROWSER", "off")
        .with("MINIO_UPDATE", "off");
    let _server = sandbox.start(&format!(
        "{} server --address {host} storage",
        tool("minio")
    ));
    let curl = signed_curl(&host);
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
fn signatures_go_into_a_bucket_through_its_trash_and_out_again() {
    in_a_bucket(|Place { sandbox, .. }, _| {
        sandbox.key_pair("old");
        sandbox.key_pair("new");
        sandbox.package("in", "a", "1", "x");
        sandbox.ok(&format!(
            "repack publish in/* --to {LOCATION} --sign-key old.pem; repack sign {LOCATION} --key new.pem
             repack remove a-1-0.conda --from {LOCATION}; repack restore a-1-0.conda --in {LOCATION}
             repack promote a --from {LOCATION} --to s3://bucket/prod; repack mirror a -c s3://bucket/prod --to out
             repack verify out --key old.pub; repack verify s3://bucket/prod --key new.pub"
        ));
    });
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

/// Runs `publish` through a proxy, and calls `meanwhile` while the first request that starts with
/// `request` is held up. Says whether the publisher succeeded.
fn held_at(
    place: &Place,
    host: &str,
    publish: &str,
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
        let publish = place.publish_new("b", "1");
        let succeeded = held_at(place, host, &publish, request, |_| {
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
        let publish = place.publish_new("b", "1");
        let succeeded = held_at(place, host, &publish, request, |publisher| {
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

/// Starts a command that has no AWS variable, and whose requests cannot leave this machine.
fn without_variables() -> String {
    format!(
        "env -u AWS_ENDPOINT_URL -u AWS_ACCESS_KEY_ID -u AWS_SECRET_ACCESS_KEY HTTPS_PROXY=http://127.0.0.1:{}",
        closed_port()
    )
}

fn allow_anyone(place: &Place, host: &str, actions: &[&str]) {
    let policy = json!({"Version": "2012-10-17", "Statement": [{
        "Effect": "Allow",
        "Principal": {"AWS": ["*"]},
        "Action": actions,
        "Resource": ["arn:aws:s3:::bucket", "arn:aws:s3:::bucket/*"],
    }]});
    let curl = signed_curl(host);
    let set_policy = format!("{curl}?policy= -X PUT --data-binary '{policy}'");
    place.sandbox.ok(&set_policy);
}

#[test]
fn a_profile_gives_the_endpoint_the_region_and_a_credential_process() {
    in_a_bucket(|place, host| {
        let sandbox = place.sandbox;
        let (seen, requests) = mpsc::channel();
        let proxy = http::proxy(host.to_owned(), move |piece| {
            seen.send(piece.to_owned()).unwrap();
        });
        sandbox.write(
            "home/.aws/config",
            format!("[profile work]\nendpoint_url = {proxy}\nregion = far-1\ncredential_process = sh 'my vault'"),
        );
        let printed =
            json!({"Version": 1, "AccessKeyId": "minioadmin", "SecretAccessKey": "minioadmin"});
        sandbox.write("my vault", format!("echo run >> runs; echo '{printed}'"));
        let publish = place.publish_new("a", "1");
        let publish = format!("{} AWS_PROFILE=work {publish}", without_variables());
        sandbox.ok(&publish);
        assert_eq!(place.listed(), ["a-1"]);
        assert_eq!(sandbox.read("runs"), "run\n");
        let head = requests.recv().unwrap();
        assert!(head.contains("/far-1/s3/aws4_request"), "{head}");
        assert_eq!(http::header(&head, "accept-encoding"), Some("identity"));

        sandbox.write("my vault", "echo hunter2; exit 3");
        sandbox
            .fails(&publish)
            .says("credential_process of the AWS profile work failed")
            .omits("hunter2");
    });
}

#[test]
fn a_public_bucket_supplies_sources_dependencies_and_lock_files() {
    in_a_bucket(|place, host| {
        let sandbox = place.sandbox;
        sandbox.ok(&place.publish_new("tool", "1"));
        sandbox.write("vendor.tar", fixtures::tar(&[("top/data", b"x")]));
        (place.put)("vendor.tar", "vendor.tar");
        let sha256 = sandbox.sha256("vendor.tar");
        sandbox.recipe(
            "a",
            &format!("source: {{url: '{LOCATION}/vendor.tar', sha256: {sha256}}}\nrequirements: {{host: tool}}\nbuild: {{script: cp data $PREFIX}}"),
        );
        let build = format!("repack build a -c {LOCATION}");
        let anonymous = format!("{} AWS_ENDPOINT_URL_S3=http://{host}", without_variables());
        sandbox.fails(&format!("{anonymous} {build}")).says("403");
        sandbox.ok(&build);

        allow_anyone(place, host, &["s3:GetObject", "s3:ListBucket"]);
        sandbox.ok(&format!("rm -r channel home/.cache; {anonymous} {build}"));
        assert_eq!(sandbox.packed("channel/*/a-*", "data"), "x");
        sandbox.ok(&format!("{anonymous} repack verify {LOCATION}"));

        let url = format!("{LOCATION}/linux-64/tool-1-0.conda");
        let sha256 = sandbox.sha256("in/tool-1-0.conda");
        let pixi = format!(
            "version: 6\nenvironments: {{}}\npackages:\n- conda: {url}\n  subdir: linux-64\n  sha256: {sha256}"
        );
        sandbox.write("pixi.lock", pixi);
        sandbox.write("explicit.txt", format!("@EXPLICIT\n{url}#{sha256}"));
        for lock_file in ["pixi.lock", "explicit.txt"] {
            let mirror = format!("{anonymous} repack mirror {lock_file} --to copy");
            sandbox.ok(&format!("rm -rf copy home/.cache; {mirror}"));
            assert_eq!(sandbox.listed("copy"), ["tool-1-0.conda"]);
        }
    });
}

#[test]
fn a_store_that_matches_only_unquoted_etags_is_written_and_served() {
    in_a_bucket(|place, host| {
        // Requests go unsigned, so that the proxy can spoil each quoted ETag.
        allow_anyone(place, host, &["s3:*"]);
        let proxy = http::editing_proxy(host.to_owned(), |piece| {
            let quoted = b"if-match: \"";
            if let Some(start) = piece.windows(quoted.len()).position(|text| text == quoted) {
                piece[start + quoted.len()] = b'x';
            }
        });
        for name in ["a", "b"] {
            let publish = place.publish_new(name, "1");
            let variables = without_variables();
            let publish = format!("{variables} AWS_ENDPOINT_URL={proxy} {publish}");
            place.sandbox.ok(&publish);
        }
        assert_eq!(place.listed(), ["a-1", "b-1"]);

        let reader = Sandbox::new().with("AWS_ENDPOINT_URL", proxy);
        let (_server, served) = reader.serve(LOCATION);
        let package = http::get(&served, "/linux-64/a-1-0.conda", &[]);
        let published = place.sandbox.bytes("in/a-1-0.conda");
        assert_eq!(package.body, published);
    });
}

#[test]
fn ctrl_c_aborts_a_multipart_upload() {
    in_a_bucket(|place, host| {
        let sandbox = place.sandbox;
        let script = "build: {script: head -c 40000000 /dev/urandom > $PREFIX/noise}";
        sandbox.recipe("large", script);
        sandbox.ok("repack build large --no-test --output-dir staging");
        let list_uploads = format!(
            "{}'?prefix=some%2Fprefix%2Flinux-64%2Flarge-1.0-0.conda&uploads='",
            signed_curl(host)
        );
        let publish = place.publish("staging/*/*.conda");
        let request = "PUT /bucket/some/prefix/linux-64/large";
        held_at(place, host, &publish, request, |publisher| {
            sandbox.ok(&list_uploads).says("<UploadId>");
            publisher.signal(Signal::INT);
            assert_eq!(publisher.0.wait().unwrap().code(), Some(130));
        });
        sandbox.ok(&list_uploads).omits("<UploadId>");
    });
}

#[test]
fn a_writers_requests_do_not_grow_with_the_number_of_writers() {
    in_a_bucket(|place, host| {
        place.sandbox.ok(&place.publish_new("a", "1"));
        let requests = Arc::new(AtomicUsize::new(0));
        let counted = requests.clone();
        let proxy = http::proxy(host.to_owned(), move |_| {
            counted.fetch_add(1, Ordering::Relaxed);
        });
        let requests_of_each = |writers: usize| {
            let publishes =
                (0..writers).map(|number| place.publish_new(&format!("p{writers}-{number}"), "1"));
            let start = |publish| {
                place
                    .sandbox
                    .start(&format!("env AWS_ENDPOINT_URL={proxy} {publish}"))
            };
            let running: Vec<_> = Vec::from_iter(publishes).into_iter().map(start).collect();
            assert!(running.into_iter().all(Running::succeeds));
            requests.swap(0, Ordering::Relaxed) / writers
        };
        let (alone, together) = (requests_of_each(1), requests_of_each(12));
        assert!(
            alone > 10 && together <= 2 * alone,
            "{alone} and {together}"
        );
        assert_eq!(place.listed().len(), 14);
    });
}

#[test]
fn a_life_in_one_bucket_downloads_nothing() {
    in_a_bucket(|place, host| {
        let downloads = Arc::new(AtomicUsize::new(0));
        let counted = downloads.clone();
        let proxy = http::proxy(host.to_owned(), move |piece| {
            if piece.starts_with("GET /bucket/dev/") && piece.contains(".conda HTTP") {
                counted.fetch_add(1, Ordering::SeqCst);
            }
        });
        let sandbox = with_credentials(Sandbox::new(), &proxy).with("USER", "ci");
        lifecycle::a_life(&sandbox, "s3://bucket/dev", LOCATION);
        assert_eq!(downloads.load(Ordering::SeqCst), 0);
        assert_eq!(place.listed(), ["app-1", "app-2", "base-3", "lib-1"]);
        lifecycle::an_afterlife(&sandbox, "s3://bucket/dev");
    });
}

#[test]
fn a_killed_promotion_or_prune_leaves_a_sound_bucket() {
    in_a_bucket(|place, host| {
        let sandbox = place.sandbox;
        lifecycle::seed(sandbox);
        sandbox.ok(&format!(
            "repack promote {} --from seed --to s3://bucket/dev",
            lifecycle::EVERY_FILE
        ));
        let promote =
            format!("repack promote app=2 app=1 base=1 --from s3://bucket/dev --to {LOCATION}");
        let prune = format!("repack prune {LOCATION} --keep 1");
        for (command, request) in [
            (&promote, "PUT /bucket/some/prefix/linux-64/lib-2-0.conda "),
            (&promote, "PUT /bucket/some/prefix/linux-64/repodata.json "),
            (&prune, "PUT /bucket/some/prefix/linux-64/repodata.json "),
            (&prune, "DELETE /bucket/some/prefix/linux-64/lib-1-0.conda "),
        ] {
            if command == &prune && request.starts_with("PUT") {
                sandbox.ok(&promote);
            }
            held_at(place, host, command, request, |writer| {
                writer.signal(Signal::KILL)
            });
            assert_sound(sandbox, LOCATION);
            // This spares the next writer its wait.
            (place.delete)(".repack/lease");
        }
        sandbox.ok(&prune);
        assert_eq!(place.listed(), ["app-2", "base-3", "lib-2"]);
    });
}
