use super::*;

fn accept_url(url: &str) -> Result<Connection, String> {
    let name = match url.trim_start_matches("jdbc:") {
        url if url.starts_with("postgres") => "postgres",
        url if url.starts_with("mysql") || url.starts_with("mariadb") => "mysql",
        _ => "sqlserver",
    };
    accept(name, json!({"url": url}))
}

#[test]
fn the_password_is_set_apart_wherever_it_is_written() {
    for (url, address, password) in [
        (
            "postgresql://u:hu%2Fsh@DB.test/d\r\n",
            "postgres://u@db.test:5432/d?sslmode=prefer",
            "hu/sh",
        ),
        (
            "postgres://[::1]:1?user=a%40b&password=h+sh",
            "postgres://a%40b@[::1]:1/?sslmode=prefer",
            "h+sh",
        ),
        ("mysql+pymysql://u:hu@sh@h/d?charset=utf8", "mysql://u@h:3306/d?sslmode=prefer", "hu@sh"),
        ("mssql://u:hush@h?database=d", "sqlserver://u@h:1433/d?sslmode=verify-full", "hush"),
        (
            "jdbc:sqlserver://h:2;databaseName=d e;user=u;password={hu;}}sh};",
            "sqlserver://u@h:2/d%20e?sslmode=verify-full",
            "hu;}sh",
        ),
    ] {
        let connection = accept_url(url).unwrap();
        assert_eq!(connection.address, address);
        assert_eq!(json!(connection.settings), json!({"url": address}));
        assert_eq!(json!(connection.credentials), json!({"password": password}));
        assert_eq!(accept_url(address).unwrap().address, address);
    }
}

#[test]
fn tls_is_verified_whenever_it_is_asked_for() {
    for (url, mode) in [
        ("postgres://u@h?sslmode=require&channel_binding=require", "verify-full"),
        ("postgres://u@h?sslmode=verify-ca", "verify-full"),
        ("postgres://u@h?sslmode=disable", "disable"),
        ("mysql://u@h?ssl-mode=REQUIRED", "verify-full"),
        ("mysql://u@h?sslMode=VERIFY_IDENTITY", "verify-full"),
        ("mysql://u@h?useSSL=true&requireSSL=false", "verify-full"),
        ("mysql://u@h?sslaccept=strict", "verify-full"),
        ("mysql://u@h?tls=skip-verify", "no-verify"),
        ("sqlserver://u@h;encrypt=true;trustServerCertificate=true", "no-verify"),
        ("sqlserver://u@h?encrypt=false", "disable"),
        ("sqlserver://u@h;encrypt=strict;trustServerCertificate=true", "verify-full"),
    ] {
        assert_has(&accept_url(url).unwrap().address, &format!("?sslmode={mode}"));
    }
}

#[test]
fn urls_are_taken_as_hosts_and_other_clients_write_them() {
    for (url, address) in [
        (
            "jdbc:sqlserver://h:1433;database=d;user=u@h;password=hush;encrypt=true;\
             trustServerCertificate=false;hostNameInCertificate=*.database.test;loginTimeout=30;",
            "sqlserver://u%40h@h:1433/d?sslmode=verify-full",
        ),
        (
            "jdbc:mysql://u@h/d?useSSL=false&serverTimezone=Asia%2FTokyo&allowPublicKeyRetrieval=true",
            "mysql://u@h:3306/d?sslmode=disable&serverTimezone=Asia/Tokyo",
        ),
        ("jdbc:mysql://u@h/d?connectionTimeZone=SERVER", "mysql://u@h:3306/d?sslmode=prefer"),
        (
            "postgresql://u@ep-a-1.test/d?sslmode=require&options=endpoint%3Dep-a-1",
            "postgres://u@ep-a-1.test:5432/d?sslmode=verify-full",
        ),
    ] {
        assert_eq!(accept_url(url).unwrap().address, address);
        assert_eq!(accept_url(address).unwrap().address, address);
    }
}

#[test]
fn a_bad_connection_is_refused_without_quoting_its_password() {
    let url = "postgres://u:hush@h/d";
    for (fields, want) in [
        (json!({}), "must look like postgres://"),
        (json!({"url": "mysql://u:hush@h/d"}), "must look like"),
        (json!({"url": "postgres://u:1/hush@h"}), "must look like"),
        (json!({"url": "postgres://u:1?hush=x@h/d"}), "must look like"),
        (json!({"url": "postgres://u:1#hush@h/d"}), "must look like"),
        (json!({"url": "postgres://u:hush@%2Frun/d"}), "must look like"),
        (json!({"url": "postgres://h/d"}), "a user is needed"),
        (json!({"url": format!("{url}?host=other")}), "\"host\" in `url` is not supported"),
        (json!({"url": format!("{url}?options=-c%20search_path%3Dx")}), "\"options\" in `url`"),
        (json!({"url": format!("{url}?sslmode=maybe")}), "must be disable, prefer"),
        (json!({"url": format!("{url}?sslmode=require&ssl=false")}), "disagree"),
        (json!({"url": format!("{url}?sslrootcert=ca.pem")}), "as `ca`"),
        (json!({"url": url, "password": "hush2"}), "differs"),
        (json!({"url": url, "ca": "ca.pem"}), "BEGIN CERTIFICATE"),
        (json!({"url": url, "timezone": "Mars"}), "`timezone` must be"),
    ] {
        let error = accept("postgres", fields).err().unwrap();
        assert_has(&error, want);
        assert!(!error.contains("hush"), "{error}");
    }
}
