use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arrow_schema::{Field, Schema, SchemaRef};
use futures::TryStreamExt;
use tenon_core::{Address, Context, Error, ErrorKind, OnBatch, Reference, Result, RowsBuilder, Stop, TlsMode, Wanted};
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::values::{Codec, Raw};

/// A query, run in a read-only transaction on a new connection at every load.
pub struct PostgresReference {
    address: Address,
    query: String,
    stop: Stop,
}

fn failure(error: tokio_postgres::Error) -> Error {
    match error.as_db_error() {
        Some(refusal) => Error::failed(format!("{} (Postgres error {})", refusal.message(), refusal.code().code())),
        None => Error::caused_by(ErrorKind::Transient, &error),
    }
}

impl PostgresReference {
    pub fn new(address: Address, query: String, stop: &Stop) -> Self {
        Self { address, query, stop: stop.clone() }
    }

    async fn connect(&self) -> Result<Client> {
        let Address { host, port, user, password, database, tls, .. } = &self.address;
        let mut config = Config::new();
        config.host(host).port(*port).user(user).password(password.expose()).dbname(database.as_ref().unwrap_or(user));
        config
            .application_name("tenon")
            .connect_timeout(Duration::from_secs(10))
            .keepalives_idle(Duration::from_secs(60));
        config.ssl_mode(match tls {
            TlsMode::Disable => SslMode::Disable,
            TlsMode::Prefer => SslMode::Prefer,
            TlsMode::Require | TlsMode::VerifyFull => SslMode::Require,
        });
        let (client, connection) =
            config.connect(MakeRustlsConnect::new(self.address.tls_config()?)).await.map_err(failure)?;
        tokio::spawn(connection);
        client.batch_execute("BEGIN READ ONLY").await.map_err(failure)?;
        Ok(client)
    }

    /// Runs `work` on the prepared query, until it ends or the run is stopped.
    fn with_statement<T>(&self, work: impl AsyncFnOnce(&Client, Statement) -> Result<T>) -> Result<T> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let mut working = pin!(async {
                let client = self.connect().await.within(&self.address)?;
                let statement = client.prepare(&self.query).await.map_err(failure)?;
                let result = work(&client, statement).await?;
                client.batch_execute("ROLLBACK").await.map_err(failure).map(|()| result)
            });
            loop {
                match tokio::time::timeout(Stop::POLL, &mut working).await {
                    Ok(result) => return result,
                    Err(_) => self.stop.check()?,
                }
            }
        })
    }
}

fn describe(statement: &Statement) -> Result<(Vec<Codec>, SchemaRef)> {
    if statement.columns().is_empty() {
        return Err(Error::failed("the query returns no columns").with_help("write a SELECT"));
    }
    let columns = statement.columns().iter().map(|column| {
        let (name, column_type) = (column.name(), column.type_());
        let (codec, data_type) = Codec::of(column_type, column.type_modifier()).ok_or_else(|| {
            Error::failed(format!("column `{name}` has the type {column_type}, which Tenon does not handle"))
                .with_help(format!("cast it in the query, as in {name}::text"))
        })?;
        Ok((codec, Field::new(name, data_type, true)))
    });
    let (codecs, fields): (Vec<_>, Vec<_>) = columns.collect::<Result<_>>()?;
    Ok((codecs, Arc::new(Schema::new(fields))))
}

impl Reference for PostgresReference {
    fn describe(&mut self, _: &Wanted) -> Result<SchemaRef> {
        self.with_statement(async |_, statement| Ok(describe(&statement)?.1))
    }

    fn load(&mut self, _row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        self.with_statement(async |client, statement| {
            let (codecs, schema) = describe(&statement)?;
            let (mut rows, mut scratch) = (RowsBuilder::new(schema.clone()), Vec::new());
            let mut found = pin!(client.query_raw(&statement, [0; 0]).await.map_err(failure)?);
            while let Some(row) = found.try_next().await.map_err(failure)? {
                for (at, (values, codec)) in rows.columns.iter_mut().zip(&codecs).enumerate() {
                    let Some(Raw(bytes)) = row.try_get(at).map_err(failure)? else {
                        values.push_null();
                        continue;
                    };
                    values.push(codec.decode(bytes, &mut scratch).ok_or_else(|| {
                        Error::failed(format!(
                            "column `{}` has a value, such as NaN or infinity, that its type cannot hold here",
                            schema.field(at).name()
                        ))
                        .with_help("replace it in the query, with NULLIF or CASE")
                    })?)?;
                }
                rows.end_row();
                if rows.is_full() {
                    on_batch(rows.finish()?)?;
                }
            }
            on_batch(rows.finish()?)
        })
    }
}
