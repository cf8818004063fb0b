//! Signing packages with a site's own key: CEP 27's statements, in Sigstore bundles, in CEP 50's sidecar files.

mod attestations;
mod bundle;
mod keys;

pub use attestations::{Attestations, Invalid, MAX_SIDECAR_BYTES, Unverified};
pub use bundle::{Signer, Subject};
pub use keys::{KeyId, PublicKey, SigningKey};
