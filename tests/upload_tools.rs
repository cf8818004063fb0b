//! Uploads by rattler-build and pixi, in the protocols of three other servers.

use crate::several_channels::{BOTH, with_two_channels};
use crate::support::fixtures;
use crate::support::gpu_code::noise;
use crate::support::tools::tool;

#[test]
fn each_tool_uploads_in_each_protocol_and_shows_a_refusal() {
    let sandbox = with_two_channels();
    let writer = sandbox.add_token("ci --scope write");
    let reader = sandbox.add_token("team");
    let (_server, several) = sandbox.serve(BOTH);
    let (_only, one) = sandbox.serve("prod --max-upload 1MB");
    // Far more than the sockets hold, so that a refusal comes while the client still sends.
    let large = hex::encode(noise(30 << 20, 0));
    sandbox.write(
        "large/large-1-0.conda",
        fixtures::package("large", "1", &large, serde_json::json!({})),
    );

    for client in ["rattler-build", "pixi"] {
        for (kind, option) in [
            ("artifactory", "--token"),
            ("quetz", "--api-key"),
            ("prefix", "--api-key"),
        ] {
            let upload = |host: &str, secret: &str, package: &str| {
                format!(
                    "{} upload {kind} --url http://{host} --channel dev {option} {secret} {package}",
                    tool(client)
                )
            };
            let name = format!("{client}-{kind}");
            let package = sandbox.package("in", &name, "1", "x");
            for (host, channel) in [(&several, "dev"), (&one, "prod")] {
                sandbox.ok(&upload(host, &writer, &package));
                sandbox.ok(&format!(
                    "cmp {package} {channel}/linux-64/{name}-1-0.conda"
                ));
                assert!(
                    sandbox
                        .listed(channel)
                        .contains(&format!("{name}-1-0.conda"))
                );
            }
            sandbox
                .fails(&upload(
                    &several,
                    &writer,
                    &sandbox.package("other", &name, "1", "y"),
                ))
                .says("409");
            for (host, secret, status) in [(&several, &reader, "403"), (&one, &writer, "413")] {
                sandbox
                    .fails(&upload(host, secret, "large/large-1-0.conda"))
                    .says(status)
                    .omits("Broken pipe");
            }
        }
    }
    sandbox.ok("repack verify dev; repack verify prod; test -z \"$(ls prod/.repack/incoming)\"");
}
