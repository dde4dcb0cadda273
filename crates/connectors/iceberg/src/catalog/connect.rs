use std::sync::Arc;

use tenon_core::{Result, Stop};

use super::{Catalog, embedded, rest};
use crate::settings::CatalogSettings;

/// Reaches out to nothing until it is used.
pub fn connect(settings: &CatalogSettings, stop: &Stop) -> Result<Arc<dyn Catalog>> {
    Ok(match settings {
        CatalogSettings::Embedded { folder } => Arc::new(embedded::Embedded::new(folder)?),
        CatalogSettings::Rest(settings) => Arc::new(rest::Rest::new(settings.clone(), stop)?),
    })
}
