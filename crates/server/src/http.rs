//! The HTTP listener.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use leveret::engine::Engine;
use tokio::net::TcpListener;

pub(crate) async fn serve(listener: TcpListener, engine: Engine) {
    let routes = Router::new().route("/healthz", get(health)).with_state(engine);
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!("the HTTP listener has stopped: {error}");
    }
}

async fn health(State(engine): State<Engine>) -> (StatusCode, &'static str) {
    match engine.run(|_| ()) {
        Ok(_) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "stopped\n"),
    }
}
