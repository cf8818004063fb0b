use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// Why a server could not start, or a token file could not be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There are no tokens, and the address is not loopback.
    #[error("anyone who can reach {0} could read the channel")]
    Unprotected(SocketAddr),
    /// The address is taken, or is not this machine's.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        address: SocketAddr,
        cause: io::Error,
    },
    /// A certificate chain or its key is unusable.
    #[error("{}: {cause}", path.display())]
    Tls { path: PathBuf, cause: String },
    /// Another release wrote the token file.
    #[error("{}: its format is not one of 1 to {supported}", path.display())]
    TokenFileFormat { path: PathBuf, supported: u32 },
    /// The token file cannot be parsed.
    #[error("{}: {cause}", path.display())]
    TokenFileDamaged {
        path: PathBuf,
        cause: serde_json::Error,
    },
    /// The name could not be told from its neighbours in the access log.
    #[error("{0:?} cannot name a token")]
    BadTokenName(String),
    /// A token that still works has the name.
    #[error("there is already a token called {0}")]
    TokenExists(String),
    /// No token ever had the name.
    #[error("there is no token called {0}")]
    UnknownToken(String),
    #[error(transparent)]
    Client(#[from] repack_http::Error),
    #[error("cannot use {} for the proxies' cache: {cause}", path.display())]
    ProxyCache { path: PathBuf, cause: io::Error },
    /// The disk failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl repack_error::Hint for Error {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Unprotected(_) => {
                "add a token with `repack token add NAME`, or pass --allow-anonymous"
            }
            Self::Listen { .. } => "choose another address with --listen",
            Self::Tls { .. } => "give a PEM certificate chain and its private key",
            Self::TokenFileFormat { .. } => "upgrade repack",
            Self::TokenFileDamaged { .. } => {
                "restore the file; until then a server refuses every request"
            }
            Self::BadTokenName(_) => "use letters, digits, `.`, `_`, `-` and `@`",
            Self::TokenExists(_) => "revoke it first, or choose another name",
            Self::UnknownToken(_) => "`repack token list` shows the names",
            Self::ProxyCache { .. } => "name another cache with REPACK_CACHE_DIR",
            Self::Client(_) => return None,
            Self::Io(error) => return error.hint(),
        };
        Some(hint.to_owned())
    }
}
