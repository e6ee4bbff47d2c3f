use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use tokio::net::TcpListener;

use crate::ManagerError;

/// Where to listen, as the flags of Go controllers say it.
///
/// `127.0.0.1:8080`, `[::1]:8080` and `localhost:8080` name one interface, and `:8080` is all of
/// them. Port 0 is any free port. `0` and the empty text are [`Address::OFF`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(Place);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Place {
    Nowhere,
    Everywhere(u16),
    Socket(SocketAddr),
    Host(String, u16),
}

impl Address {
    /// Do not listen.
    pub const OFF: Self = Self(Place::Nowhere);

    /// `port` on every interface.
    pub const fn port(port: u16) -> Self {
        Self(Place::Everywhere(port))
    }

    /// Starts to listen, unless this is [`OFF`](Self::OFF).
    ///
    /// # Errors
    ///
    /// If the port is in use or may not be used, or the host is not this one.
    pub async fn bind(&self) -> io::Result<Option<TcpListener>> {
        let listener = match &self.0 {
            Place::Nowhere => return Ok(None),
            Place::Everywhere(port) => {
                // The first takes both families. The second is for hosts without IPv6.
                let families: [SocketAddr; 2] = [
                    (Ipv6Addr::UNSPECIFIED, *port).into(),
                    (Ipv4Addr::UNSPECIFIED, *port).into(),
                ];
                TcpListener::bind(&families[..]).await
            }
            Place::Socket(socket) => TcpListener::bind(socket).await,
            Place::Host(host, port) => TcpListener::bind((host.as_str(), *port)).await,
        };
        listener.map(Some)
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        Self(Place::Socket(socket))
    }
}

impl FromStr for Address {
    type Err = ManagerError;

    fn from_str(text: &str) -> Result<Self, ManagerError> {
        if matches!(text, "" | "0") {
            return Ok(Self::OFF);
        }
        if let Ok(socket) = text.parse::<SocketAddr>() {
            return Ok(socket.into());
        }
        match text
            .split_once(':')
            .map(|(host, port)| (host, port.parse()))
        {
            Some(("", Ok(port))) => Ok(Self::port(port)),
            Some((host, Ok(port))) => Ok(Self(Place::Host(host.to_owned(), port))),
            _ => Err(ManagerError::Address(text.to_owned())),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Nowhere => f.write_str("0"),
            Place::Everywhere(port) => write!(f, ":{port}"),
            Place::Socket(socket) => socket.fmt(f),
            Place::Host(host, port) => write!(f, "{host}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_prints_as_it_was_written() {
        for text in ["0", ":8080", "127.0.0.1:0", "[::1]:443", "localhost:9"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        assert_eq!("".parse::<Address>().unwrap(), Address::OFF);
        assert_eq!(":80".parse::<Address>().unwrap(), Address::port(80));
    }

    #[test]
    fn anything_else_is_refused_with_the_forms_that_work() {
        for text in ["8080", ":65536", ":", "localhost", "::1:80", "http://a:80"] {
            let error = text.parse::<Address>().unwrap_err().to_string();
            assert!(error.contains(text) && error.contains("HOST:PORT"));
        }
    }
}
