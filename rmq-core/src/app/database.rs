//! Gives an application its database.

use std::sync::Arc;

use super::{App, RunningApp};
use crate::database::{Backend, Database};
use crate::error::Error;

impl App {
    /// Keeps an outbox and an inbox in this database, for the parameters [`Tx`](crate::Tx) and
    /// [`Database`]. Their two tables are created at start, unless `rmq.declare` is off.
    pub fn database<DB: Backend>(mut self, pool: sqlx::Pool<DB>) -> Self {
        let database = Database::new(pool);
        if self.database.replace(Arc::new(database.clone())).is_some() {
            self.mistakes
                .push("`.database(..)` is called twice; an application has one".into());
        }
        self.state(database)
    }
}

impl RunningApp {
    /// The application's database, as for the state of a web server.
    pub fn database<DB: Backend>(&self) -> Result<Database<DB>, Error> {
        let database = self.service().services.states.get::<Database<DB>>();
        let missing = || {
            format!(
                "there is no {} database; add `.database(pool)` to the App",
                DB::NAME
            )
        };
        (database.as_deref().cloned()).ok_or_else(|| Error::Setup(vec![missing()]))
    }
}
