//! Gives an application its health, metrics and console routes.

use std::net::SocketAddr;

use axum::Router;

use super::{App, RunningApp};
use crate::error::Error;
use crate::http::{self, Access, Server};

impl App {
    /// Like [`start`](Self::start), and gives the routes of [`rmq_core::http`](crate::http) to
    /// merge or nest into your own axum router. `access` says who may use the console.
    ///
    /// So that your server can answer for liveness, this returns after 2 s with no connection, or
    /// 15 s in all, and the start goes on behind it. If that then fails, so does `/health/live`.
    ///
    /// ```no_run
    /// use rmq_core::http::Access;
    /// use rmq_core::prelude::*;
    ///
    /// # async fn serve(token: String) -> Result<(), rmq_core::Error> {
    /// let (app, operations) = App::new().start_with_router(Access::token(token)?).await?;
    /// let site = axum::Router::new().nest("/ops", operations); // the console is /ops/console
    /// # Ok(()) }
    /// ```
    pub async fn start_with_router(self, access: Access) -> Result<(RunningApp, Router), Error> {
        http::install_recorder();
        let app = RunningApp::assemble(self.blueprints()?).await?;
        app.start_or_go_on_behind().await?;
        let router = http::router(&app.services, access);
        Ok((app, router))
    }
}

impl RunningApp {
    /// Where `rmq.http` is served; this tells the port when that was given as 0.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.server.as_ref().map(|server| server.address)
    }

    pub(super) async fn serve(mut self) -> Result<Self, Error> {
        if let Some(address) = self.service().services.config.settings().http {
            let server = Server::start(address, &self.services).await?;
            self.server.insert(server).announce();
        }
        Ok(self)
    }

    pub(super) async fn stop_serving(mut self) {
        if let Some(server) = self.server.take() {
            server.stop().await;
        }
    }
}
