//! Stands between podfence and a real API server, and answers some requests itself.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use serde_json::json;

use crate::{Scratch, cluster::Cluster, http::Response};

/// Returns a kubeconfig. `fault` sees each method and path, and may answer in the API server's place.
pub fn with_faults(
    cluster: &Cluster,
    mut fault: impl FnMut(&str, &str) -> Option<Response> + Send + 'static,
) -> String {
    let api = cluster.api.clone();
    let url = serve(move |method, path, body| fault(method, path).unwrap_or_else(|| api.send(method, path, body)));
    cluster.kubeconfig_for("proxy", &url)
}

/// Answers each method, path and body, until the test ends. Returns its address.
/// With the status 0, the connection is closed without an answer.
pub fn serve(mut handle: impl FnMut(&str, &str, &str) -> Response + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let address = listener.local_addr().expect("an address");
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(stream, &mut handle))));
    format!("http://{address}")
}

pub fn reply(status: u16, text: impl ToString) -> Response {
    Response { status, text: text.to_string(), warnings: Vec::new() }
}

pub fn failure(code: u16, reason: &str) -> Response {
    reply(
        code,
        json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": reason}),
    )
}

fn answer(stream: TcpStream, handle: impl FnOnce(&str, &str, &str) -> Response) -> std::io::Result<()> {
    let (mut reader, mut body) = (BufReader::new(&stream), String::new());
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut body)?;
    let [method, path, _] = head.first().map_or(Vec::new(), |line| line.split(' ').collect())[..] else {
        return Ok(());
    };
    let Response { status, text, warnings } = handle(method, path, &body);
    if status == 0 {
        return Ok(());
    }
    let warnings = String::from_iter(warnings.iter().map(|warning| format!("Warning: {warning}\r\n")));
    write!(
        &stream,
        "HTTP/1.1 {status} -\r\n{warnings}Connection: close\r\nContent-Length: {}\r\n\r\n{text}",
        text.len()
    )
}

/// Writes a kubeconfig for such an address.
pub fn kubeconfig(scratch: &Scratch, url: &str) -> String {
    let (context, cluster) =
        (json!({"name": "a", "context": {"cluster": "a"}}), json!({"name": "a", "cluster": {"server": url}}));
    scratch
        .write("kubeconfig", json!({"current-context": "a", "contexts": [context], "clusters": [cluster]}).to_string())
}
