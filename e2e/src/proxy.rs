//! Stands between podfence and a real API server, and answers some requests itself.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use serde_json::{Value, json};

use crate::{Scratch, cluster::Cluster};

/// Returns a kubeconfig. `fault` sees each method and path, and may give the Status to answer with.
pub fn with_faults(cluster: &Cluster, mut fault: impl FnMut(&str, &str) -> Option<Value> + Send + 'static) -> String {
    let api = cluster.api.clone();
    let url = serve(move |method, path, body| match fault(method, path) {
        Some(status) => (status["code"].as_u64().expect("a code") as u16, status.to_string()),
        None => {
            let response = api.send(method, path, body);
            (response.status, response.text)
        }
    });
    cluster.kubeconfig_for("proxy", &url)
}

/// Answers each method, path and body with a status and a body, until the test ends. Returns its address.
/// With the status 0, the connection is closed without an answer.
pub fn serve(mut handle: impl FnMut(&str, &str, &str) -> (u16, String) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let address = listener.local_addr().expect("an address");
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(stream, &mut handle))));
    format!("http://{address}")
}

pub fn status(code: u16, reason: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": reason})
}

fn answer(stream: TcpStream, handle: impl FnOnce(&str, &str, &str) -> (u16, String)) -> std::io::Result<()> {
    let (mut reader, mut body) = (BufReader::new(&stream), String::new());
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut body)?;
    let [method, path, _] = head.first().map_or(Vec::new(), |line| line.split(' ').collect())[..] else {
        return Ok(());
    };
    let (code, text) = handle(method, path, &body);
    if code == 0 {
        return Ok(());
    }
    write!(&stream, "HTTP/1.1 {code} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}", text.len())
}

/// Writes a kubeconfig for such an address.
pub fn kubeconfig(scratch: &Scratch, url: &str) -> String {
    let (context, cluster) =
        (json!({"name": "a", "context": {"cluster": "a"}}), json!({"name": "a", "cluster": {"server": url}}));
    scratch
        .write("kubeconfig", json!({"current-context": "a", "contexts": [context], "clusters": [cluster]}).to_string())
}
