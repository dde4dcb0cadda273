use std::path::Path;

pub fn local_path(location: &str) -> Option<&Path> {
    let path = location.strip_prefix("file://").or(location.strip_prefix("file:")).unwrap_or(location);
    path.starts_with('/').then(|| Path::new(path))
}

/// The last part of a location, which is the same however its scheme is spelled.
pub fn file_name(location: &str) -> &str {
    location.rsplit('/').next().unwrap_or(location)
}

/// Whether a location is under a folder, whatever their schemes.
pub fn is_within(location: &str, folder: &str) -> bool {
    let [location, folder] =
        [location, folder].map(|text| text.split_once(':').map_or(text, |(_, rest)| rest).trim_matches('/'));
    location.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/') && !rest.contains("/../"))
}
