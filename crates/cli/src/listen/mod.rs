//! `--listen`: health checks, metrics and the status page. All are read-only.

mod metrics;
mod page;
mod site;

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tenon_core::{Error, Result, Stop};
use tenon_engine::Phase;
use tokio::net::TcpListener;

pub use self::site::Site;

const TEXT: &str = "text/plain; charset=utf-8";
const MOST_CONNECTIONS: usize = 256;
const LONGEST_HEAD: usize = 16 << 10;
/// No request takes long, so a connection that lasts is only holding a place.
const PATIENCE: Duration = Duration::from_secs(10);

/// A bare port is on loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let named = || text.to_socket_addrs().ok()?.next();
    let address = text.parse().ok().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()).or_else(named);
    address.ok_or_else(|| "write a port, such as 9464, or an address and a port, such as 0.0.0.0:9464".to_owned())
}

impl Site {
    /// Serves on a thread of its own for as long as the process lives.
    pub fn serve(self, address: SocketAddr) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(address)).map_err(|error| {
            Error::failed(format!("cannot listen on {address}: {error}"))
                .with_help("choose another address for --listen")
        })?;
        tracing::info!("listening on http://{}", listener.local_addr()?);
        std::thread::spawn(move || runtime.block_on(Arc::new(self).accept(listener)));
        Ok(())
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let has_room = Arc::strong_count(&self) <= MOST_CONNECTIONS;
            let Some(Ok((socket, _))) = (if has_room { Some(listener.accept().await) } else { None }) else {
                tokio::time::sleep(Stop::POLL).await;
                continue;
            };
            let site = self.clone();
            let service = service_fn(move |request: hyper::Request<_>| {
                std::future::ready(Ok::<_, Infallible>(site.answer(request.method(), request.uri().path())))
            });
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).keep_alive(false).max_buf_size(LONGEST_HEAD);
            tokio::spawn(tokio::time::timeout(PATIENCE, server.serve_connection(TokioIo::new(socket), service)));
        }
    }

    fn answer(&self, method: &Method, path: &str) -> Response<Full<Bytes>> {
        let (status, content_type, body) = match path {
            _ if method != Method::GET && method != Method::HEAD => {
                (StatusCode::METHOD_NOT_ALLOWED, TEXT, "only GET and HEAD are served\n".into())
            }
            "/healthz" => (StatusCode::OK, TEXT, "ok\n".into()),
            "/readyz" => match self.monitor.status().phase {
                Phase::Running => (StatusCode::OK, TEXT, "ready\n".into()),
                phase => (StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{}\n", phase.name())),
            },
            "/metrics" => (StatusCode::OK, metrics::CONTENT_TYPE, metrics::render(self, &self.monitor.status())),
            "/status.json" => {
                (StatusCode::OK, "application/json", page::data(self, &self.monitor.status()).to_string())
            }
            _ => match page::file(path) {
                Some((content_type, text)) => (StatusCode::OK, content_type, text.into()),
                None => (StatusCode::NOT_FOUND, TEXT, "not found\n".into()),
            },
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        let headers = [
            (CONTENT_TYPE, content_type),
            (ALLOW, "GET, HEAD"),
            (CACHE_CONTROL, "no-store"),
            (CONTENT_SECURITY_POLICY, page::POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
