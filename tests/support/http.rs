//! Just enough HTTP to see exactly what is sent, and to misbehave on purpose.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

pub fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines()
        .filter_map(|line| line.split_once(": "))
        .find(|(key, _)| key.eq_ignore_ascii_case(name))
        .map(|(_, value)| value)
}

fn read_head(input: &mut impl BufRead) -> String {
    input
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .map(|line| line + "\n")
        .collect()
}

/// `line` is a method and a path.
pub fn send(host: &str, line: &str, headers: &[&str], body: &[u8]) -> Reply {
    let mut socket = TcpStream::connect(host).unwrap();
    let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
    write!(
        socket,
        "{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    )
    .unwrap();
    // A server may refuse before it has read the body.
    let _ = socket.write_all(body);
    let (mut input, mut body) = (BufReader::new(socket), Vec::new());
    let head = read_head(&mut input);
    let _ = input.read_to_end(&mut body);
    Reply {
        status: head[9..12].parse().unwrap(),
        head,
        body,
    }
}

pub fn get(host: &str, path: &str, headers: &[&str]) -> Reply {
    send(host, &format!("GET {path}"), headers, b"")
}

pub fn response(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    [
        format!(
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n",
            body.len()
        )
        .as_bytes(),
        body,
    ]
    .concat()
}

/// Answers each request's head, and the number of requests before it, with raw bytes. Gives its URL.
pub fn mock(answer: impl Fn(&str, usize) -> Vec<u8> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (count, socket) in listener.incoming().flatten().enumerate() {
            let mut input = BufReader::new(&socket);
            let head = read_head(&mut input);
            let _ = input
                .take(header(&head, "content-length").map_or(0, |length| length.parse().unwrap()))
                .read_to_end(&mut Vec::new());
            let _ = (&socket).write_all(&answer(&head, count));
        }
    });
    url
}

/// Forwards to `host`. `before` sees each piece of a request first, and may hold it up.
pub fn proxy(host: String, before: impl Fn(&str) + Send + Sync + 'static) -> String {
    let (listener, before) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        std::sync::Arc::new(before),
    );
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, before) = (TcpStream::connect(&host).unwrap(), before.clone());
            let (mut from_server, mut to_client) =
                (server.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || {
                std::io::copy(&mut from_server, &mut to_client)
                    .map(drop)
                    .and(to_client.shutdown(std::net::Shutdown::Both))
            });
            std::thread::spawn(move || {
                let mut piece = [0; 1 << 16];
                while let Ok(length @ 1..) = client.read(&mut piece) {
                    before(&String::from_utf8_lossy(&piece[..length]));
                    let _ = server.write_all(&piece[..length]);
                }
            });
        }
    });
    url
}

/// A port that nothing listens on.
pub fn closed_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}
