//! Nothing outside the allowed locations is read or written.

use std::os::unix::fs::symlink;

use aeroflight_lake::ErrorKind::{InvalidArgument, NotFound, PermissionDenied};
use aeroflight_lake::Lake;

use crate::site::{Site, assert_fails, layout, s3_settings, schema};

/// A site with the folder `secret` beside its lake.
fn site_with_secret() -> (Site, std::path::PathBuf) {
    let site = Site::new();
    let secret = site.outside.path().join("secret");
    std::fs::create_dir(&secret).unwrap();
    std::fs::write(secret.join("data"), r#"{"a": 666}"#).unwrap();
    (site, secret)
}

#[test]
fn urls_that_need_normalising_are_refused_without_being_repeated() {
    for url in [
        "file:///lake/../hush",
        "file:///lake/./hush",
        "file:///lake//hush",
        "file:///lake/%2e%2e/hush",
        "file:///lake/..%2fhush",
        "file:///lake/..\\hush",
        "file:///lake/hush*",
        "file:///lake/{a,hush}",
        "file:///lake/hush\0",
        "file://hush/lake",
        "/lake/hush",
        "s3://lake/a/../hush",
        "s3://id:hush@lake/a",
        "s3://lake:9000/hush",
        "s3://lake/a?key=hush",
        "s3://../hush",
        "s3:///hush",
        "https://hush/lake",
    ] {
        let error = layout(url, "").expect_err(url);
        assert_eq!(error.kind(), InvalidArgument);
        assert!(!error.to_string().contains("hush"), "{error}");
    }
}

#[test]
fn only_whole_names_match_an_allowed_prefix() {
    let keys = s3_settings(&[("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "secret")]);
    let lake = Lake::new(&["s3://lake/data/".into(), "file:///srv/lake".into()], keys).unwrap();
    let open = |url| lake.table(&layout(url, "").unwrap(), schema("a bigint"));

    for url in ["s3://lake/data", "S3A://lake/data/t/", "file:///srv/lake/t", "file:/srv/lake"] {
        open(url).unwrap();
    }
    for url in [
        "s3://lake/data2",
        "s3://lake",
        "s3://lake2/data",
        "s3://lake/Data",
        "file:///lake/data",
        "s3://srv/lake",
        "file:///srv/lake-old",
        "file:///",
    ] {
        assert_fails(open(url), PermissionDenied, &[url, "--external-location"]);
    }
}

#[tokio::test]
async fn nothing_is_allowed_by_default() {
    let mut site = Site::new();
    site.put("data", r#"{"a": 1}"#);
    site.lake = Lake::new(&[], s3_settings(&[])).unwrap();
    let layout = site.layout("format=json");

    assert_fails(site.lake.infer(&layout).await, PermissionDenied, &[]);
    assert_fails(site.lake.check(&layout, &schema("a bigint")).await, PermissionDenied, &[]);
    assert_fails(site.read_with(&layout, "a bigint").await, PermissionDenied, &[]);
    assert_fails(site.create(&layout, None, "SELECT 1 AS a").await, PermissionDenied, &[]);
    assert_fails(site.append(&layout, "SELECT 1 AS a").await, PermissionDenied, &[]);
}

#[tokio::test]
async fn links_are_not_followed_when_reading() {
    for (link, target) in [
        ("lake/t", ""),
        ("lake/t", "data"),
        ("lake/t/link", "data"),
        ("lake/t/p=1", ""),
        ("lake/t/deep/link", ""),
    ] {
        let (site, secret) = site_with_secret();
        let link = site.outside.path().join(link);
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(secret.components().as_path().join(target).components().as_path(), &link).unwrap();

        assert_fails(
            site.read("format=json", "a bigint").await,
            PermissionDenied,
            &["symbolic link", link.to_str().unwrap()],
        );
    }
}

#[tokio::test]
async fn a_link_put_in_place_after_listing_is_not_followed() {
    let (site, secret) = site_with_secret();
    site.put("folder/data", r#"{"a": 111}"#)
        .declare(&site.layout("format=json"), "a bigint")
        .await
        .unwrap();
    let plan = site.context.table("t").await.unwrap().create_physical_plan().await.unwrap();

    std::fs::remove_dir_all(site.path("folder")).unwrap();
    symlink(secret, site.path("folder")).unwrap();

    assert_fails(
        datafusion::physical_plan::collect(plan, site.context.task_ctx()).await,
        PermissionDenied,
        &["symbolic link"],
    );
}

#[tokio::test]
async fn links_are_not_followed_when_writing() {
    let (site, secret) = site_with_secret();
    symlink(&secret, site.outside.path().join("lake/link")).unwrap();
    std::fs::create_dir_all(site.path("deep=1")).unwrap();
    symlink(&secret, site.path("deep=1/p=1")).unwrap();

    for layout in [
        site.layout_at("link", ""),
        site.layout_at("link/new", ""),
        site.layout("partitioned_by=deep+p"),
    ] {
        let rows = "SELECT 1 AS a, 1 AS deep, 1 AS p UNION ALL SELECT 2, 2, 2";
        assert_fails(site.append(&layout, rows).await, PermissionDenied, &["symbolic link"]);
        assert_fails(site.create(&layout, None, rows).await, PermissionDenied, &["symbolic link"]);
    }

    assert_eq!(secret.read_dir().unwrap().count(), 1);
    assert_eq!(site.files(), ["deep=1/p=1/data"]);
}

#[tokio::test]
async fn the_allowed_folder_may_be_a_link_but_must_exist() {
    let (mut site, secret) = site_with_secret();
    let link = site.outside.path().join("lake/t");
    site.lake = Lake::new(&[format!("file://{}", link.display())], s3_settings(&[])).unwrap();
    assert_fails(site.read("format=json", "a bigint").await, NotFound, &["--external-location"]);

    symlink(secret, link).unwrap();

    assert_eq!(site.read("format=json", "a bigint").await.unwrap(), ["666"]);
}
