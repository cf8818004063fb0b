//! Tests that take minutes and about 20 GB of disk: `cargo test --test repack -- --ignored`.

use crate::support::Sandbox;
use crate::support::clients::{CLIENTS, install};

#[test]
#[ignore = "slow"]
fn packages_just_over_two_and_four_gibibytes_install_with_every_client() {
    for gibibytes in [2u64, 4] {
        let sandbox = Sandbox::new();
        let size = (gibibytes << 30) + (1 << 20);
        sandbox.recipe(
            "large",
            &format!("build:\n  script: head -c {size} /dev/urandom | tee $PREFIX/noise | cksum > $PREFIX/sum"),
        );
        sandbox.ok("repack build large --no-test --compression fast");
        assert!(sandbox.size("channel/linux-64/large-1.0-0.conda") > size);
        let (_server, host) = sandbox.serve("channel");
        let url = format!("http://{host}");
        for client in CLIENTS {
            sandbox.ok(&install(&sandbox, client, &url, "large", client));
            sandbox.ok(&format!(
                "(cd {client}/.pixi/envs/default; cksum < noise | cmp - sum); rm -rf {client} cache-* home/.cache"
            ));
        }
    }
}
