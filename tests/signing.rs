//! Signing packages, checking them, and carrying their signatures along.

use serde_json::Value;

use crate::support::Sandbox;
use crate::support::clients::{CLIENTS, install};
use crate::support::http::get;
use crate::support::tools::tool;

const A: &str = "linux-64/a-1-0.conda";
/// As Sigstore's public service would leave it, and in a layout of its own.
const FOREIGN: &str = r#"{ "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
  "verificationMaterial": {"certificate": {"rawBytes": "AA=="}}, "messageSignature": {"signature": "AA=="} }"#;

fn with_signed_channel() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.key_pair("site");
    sandbox.package("in", "a", "1", "x");
    sandbox.write("in/a-1-0.conda.sigs", format!("[\n{FOREIGN}\n]"));
    sandbox.ok("repack publish in/a-1-0.conda --to dev --sign-key site.pem");
    sandbox
}

#[test]
fn cosign_accepts_both_kinds_of_key() {
    let sandbox = Sandbox::new();
    sandbox.publish("channel", "a", "1", "x");
    let sha256 = sandbox.sha256(&format!("channel/{A}"));
    for (position, key) in ["p256", "ed25519"].into_iter().enumerate() {
        sandbox.key_pair(key);
        sandbox
            .ok(&format!("repack sign channel --key {key}.pem"))
            .says("1 of them just now");
        let sidecar = format!("channel/{A}.sigs");
        let hash = sandbox.sha256(&sidecar);
        assert_eq!(sandbox.record("channel", "a")["attestations_sha256"], hash);
        assert_eq!(
            sandbox.read(&format!("{sidecar}.{hash}")),
            sandbox.read(&sidecar)
        );
        sandbox.write("bundle.json", sandbox.json(&sidecar)[position].to_string());
        // It would ask Sigstore's services for their keys.
        let cosign = |digest: &str| {
            format!(
                "HTTPS_PROXY=http://127.0.0.1:9 {} verify-blob-attestation --key {key}.pub --bundle bundle.json --private-infrastructure \
             --type https://schemas.conda.org/attestations-publish-1.schema.json --digestAlg sha256 --digest {digest}",
                tool("cosign")
            )
        };
        sandbox.ok(&cosign(&sha256)).says("Verified OK");
        sandbox.fails(&cosign(&"0".repeat(64)));
        sandbox
            .ok(&format!("repack sign channel --key {key}.pem"))
            .says("0 of them just now");
        sandbox.ok(&format!(
            "repack verify channel --key {key}.pub; repack verify channel/{A} --key {key}.pub"
        ));
    }
    assert_eq!(
        sandbox
            .ok("repack history channel")
            .out
            .matches("signed")
            .count(),
        2
    );
    assert!(
        sandbox
            .read("channel/packages/a.html")
            .contains(".sigs\">key ")
    );
}

#[test]
fn verify_names_each_package_that_is_unsigned_changed_renamed_or_signed_by_another() {
    let sandbox = Sandbox::new();
    sandbox.key_pair("old");
    sandbox.key_pair("new");
    for name in ["a", "b", "c", "d"] {
        sandbox.publish("channel", name, "1", "x");
    }
    sandbox.ok("repack sign channel a-1-0.conda channel/linux-64/b-1-0.conda --key old.pem; repack sign channel c-1-0.conda --key new.pem");
    sandbox.ok("repack yank d-1-0.conda");
    sandbox
        .fails("repack verify channel --key old.pub")
        .says("c-1-0.conda: it is signed only by key ")
        .says("d-1-0.conda: it is not signed")
        .omits("a-1-0");
    sandbox.ok("repack sign channel d-1-0.conda --key new.pem; cat old.pub new.pub >both.pub");
    sandbox.ok(
        "repack verify channel --key old.pub --key new.pub; repack verify channel --key both.pub",
    );

    sandbox.ok(&format!(
        "cp channel/{A} z-1-0.conda; cp channel/{A}.sigs z-1-0.conda.sigs"
    ));
    sandbox
        .fails("repack verify z-1-0.conda --key old.pub")
        .says("its signature is for the file a-1-0.conda");

    // Whoever can write the channel can also make a statement about the new bytes, but cannot sign it.
    sandbox.package("channel/linux-64", "a", "1", "changed");
    sandbox.ok("repack index channel").says("about other bytes");
    assert_eq!(
        sandbox.record("channel", "a")["attestations_sha256"],
        Value::Null
    );
    sandbox
        .fails("repack verify channel --key both.pub")
        .says("a-1-0.conda.sigs");
    sandbox
        .fails("repack sign channel --key old.pem")
        .says("has changed since it was signed");
    let mut forged = sandbox.json(&format!("channel/{A}.sigs"));
    sandbox.ok("repack sign channel --key old.pem --force; repack verify channel --key old.pub");
    forged[0]["dsseEnvelope"]["payload"] =
        sandbox.json(&format!("channel/{A}.sigs"))[0]["dsseEnvelope"]["payload"].clone();
    sandbox.write(&format!("channel/{A}.sigs"), forged.to_string());
    sandbox
        .fails("repack index channel; repack verify channel --key old.pub")
        .says("damaged or forged");
}

#[test]
fn signatures_follow_their_package() {
    let sandbox = with_signed_channel();
    let sidecar = sandbox.read(&format!("dev/{A}.sigs"));
    assert!(sidecar.contains(FOREIGN));
    let token = sandbox.add_token("ci --scope write");
    sandbox.write_netrc(&token);
    sandbox.ok("mkdir uploaded within late");
    let (_server, host) = sandbox.serve(
        "--channel dev=dev --channel uploaded=uploaded --channel within=within --channel late=late",
    );
    let (_proxy, proxy) = sandbox.serve(&format!("--proxy dev=http://{host}/dev"));
    let sandbox = sandbox.with("REPACK_TOKEN", &token);
    let sha256 = sandbox.sha256(&format!("dev/{A}"));
    sandbox.write(
        "list.txt",
        format!("@EXPLICIT\nhttp://{host}/dev/{A}#{sha256}\n"),
    );
    let url = format!("conda: 'http://{host}/dev/{A}'");
    let environments =
        format!("{{default: {{channels: [], packages: {{linux-64: [{{{url}}}]}}}}}}");
    sandbox.write(
        "pixi.lock",
        format!(
            "version: 6\nenvironments: {environments}\npackages: [{{{url}, sha256: {sha256}}}]"
        ),
    );
    sandbox.ok(&format!(
        "mkdir bare; cp dev/{A} bare; repack publish bare/* --to late"
    ));
    for (channel, command) in [
        ("promoted", "promote a --from dev --to promoted".to_owned()),
        (
            "uploaded",
            format!("publish dev/{A} --to http://{host}/uploaded"),
        ),
        (
            "within",
            format!("promote a --from http://{host}/dev --to http://{host}/within"),
        ),
        (
            "late",
            format!("promote a --from dev --to http://{host}/late"),
        ),
        (
            "proxied",
            format!("promote a --from http://{proxy}/dev --to proxied"),
        ),
        (
            "by-url",
            format!("publish http://{proxy}/dev/{A} --to by-url"),
        ),
        (
            "solved",
            format!("mirror a -c http://{proxy}/dev --to solved"),
        ),
        ("listed", "mirror list.txt --to listed".into()),
        ("locked", "mirror pixi.lock --to locked".into()),
        (
            "dev",
            "publish in/a-1-0.conda --to dev --sign-key site.pem".into(),
        ),
    ] {
        sandbox.ok(&format!(
            "repack {command}; repack verify {channel} --key site.pub"
        ));
        assert_eq!(
            sandbox.read(&format!("{channel}/{A}.sigs")),
            sidecar,
            "{command}"
        );
    }
    sandbox.key_pair("p256");
    sandbox.ok(&format!("repack sign http://{host}/dev --key p256.pem; repack verify http://{proxy}/dev --key p256.pub"));
    let superseded = format!(
        "/t/{token}/dev/{A}.sigs.{}",
        sandbox.sha256(&format!("late/{A}.sigs"))
    );
    assert_eq!(get(&host, &superseded, &[]).body, sidecar.as_bytes());

    sandbox.ok("repack remove a-1-0.conda --from promoted; test -z \"$(ls promoted/linux-64 | grep sigs)\"");
    sandbox.ok("repack restore a-1-0.conda --in promoted; repack verify promoted --key site.pub");
    sandbox.package("other", "a", "1", "other bytes");
    sandbox.ok("repack publish other/* --to promoted --force; repack verify promoted");
    sandbox
        .fails("repack verify promoted --key site.pub")
        .says("not signed");
    sandbox.ok("repack restore a-1-0.conda --in promoted --force; repack trash promoted --empty");
    assert_eq!(sandbox.read(&format!("promoted/{A}.sigs")), sidecar);
    assert_eq!(sandbox.ok("find promoted/.repack/trash -type f").out, "");
}

#[test]
fn clients_install_signed_packages_and_prefixs_form_carries_an_attestation() {
    let sandbox = with_signed_channel();
    let token = sandbox.add_token("ci --scope write");
    sandbox.write_netrc(&token);
    sandbox.write("home/.condarc", "plugins: {use_sharded_repodata: true}");
    sandbox.ok("mkdir prod");
    let (_server, host) = sandbox.serve("prod");
    sandbox.write(
        "bundle.json",
        sandbox.json(&format!("dev/{A}.sigs"))[1].to_string(),
    );
    sandbox.ok(&format!(
        "{} -fsS --netrc -F file=@dev/{A} -F 'attestation=<bundle.json' http://{host}/api/v1/upload/prod",
        tool("curl")
    ));
    sandbox.ok("repack verify prod --key site.pub");
    for client in CLIENTS {
        sandbox.ok(&install(
            &sandbox,
            client,
            &format!("http://{host}"),
            "a",
            client,
        ));
    }
}

#[test]
fn a_build_signs_as_it_goes_and_cannot_see_the_key() {
    let sandbox = Sandbox::new();
    sandbox.write("a/files/data", "x");
    sandbox.key_pair("a/files/site");
    let script = "mkdir -p $PREFIX/share; cp -r . $PREFIX/share/a; cat $RECIPE_DIR/files/site.pem >$PREFIX/share/stolen || true";
    sandbox.recipe(
        "a",
        &format!("source: {{path: files}}\nbuild: {{script: '{script}'}}"),
    );
    let secret = sandbox
        .read("a/files/site.pem")
        .lines()
        .nth(1)
        .unwrap()
        .to_owned();
    let build = "repack build a -v --sign-key a/files/site.pem";
    sandbox.ok(build).omits(&secret);
    sandbox.ok("repack verify channel --key a/files/site.pub");
    let unpacked = sandbox.unpack("channel/*/a-*.conda");
    sandbox.fails(&format!("grep -rF '{secret}' {unpacked}"));
    sandbox.ok(&format!("test -f {unpacked}/share/a/site.pub"));
    // A package that is kept gets the signature too.
    sandbox.ok(&format!(
        "rm channel/*/*.sigs*; {build}; repack verify channel --key a/files/site.pub"
    ));

    sandbox
        .fails(&format!("{build} --allow-write a"))
        .says("would give other people's code the key");
    sandbox.recipe(
        "b",
        "source: {path: ../a/files/site.pem}\nbuild: {script: cat site.pem}",
    );
    sandbox
        .fails("repack build b --sign-key a/files/site.pem")
        .says("is the signing key");
    sandbox.recipe("c", "about: {license: MIT, license_file: ../a/files/site.pem}\nbuild: {script: touch $PREFIX/x}");
    sandbox
        .fails("repack build c --sign-key a/files/site.pem")
        .says("site.pem is private");
}

#[test]
fn an_unusable_key_is_named_and_never_quoted() {
    let sandbox = with_signed_channel();
    let openssl = tool("openssl");
    sandbox.ok(&format!(
        "{openssl} genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-384 -out p384.pem; \
         {openssl} pkey -in site.pem -aes256 -passout pass:word -out locked.pem; head -2 site.pem >cut.pem"
    ));
    let secret = sandbox.read("site.pem").lines().nth(1).unwrap().to_owned();
    for (command, cause) in [
        ("sign dev --key site.pub", "site.pub: it is a public key"),
        ("sign dev --key p384.pem", "neither P-256 nor Ed25519"),
        ("sign dev --key locked.pem", "the key is encrypted"),
        ("sign dev --key cut.pem", "cut.pem: it"),
        ("sign dev --key=\"$(cat site.pem)\"", "in place of its file"),
        ("verify dev --key site.pem", "it is a private key"),
    ] {
        sandbox
            .fails(&format!("repack {command}"))
            .says(cause)
            .omits(&secret);
    }
    sandbox
        .run("repack sign dev --key \"$(cat site.pem)\"")
        .omits(&secret);
    sandbox
        .ok("repack sign dev --key <(sed 's/$/\\r/' site.pem)")
        .says("0 of them just now");
}
