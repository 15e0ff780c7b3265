//! GetXdbcTypeInfo: the column types, in ODBC's terms.

use std::sync::LazyLock;

use arrow_flight::sql::metadata::{XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{Nullable, Searchable, XdbcDataType, XdbcDatetimeSubcode};

pub(super) static TYPES: LazyLock<XdbcTypeInfoData> = LazyLock::new(|| {
    use XdbcDataType::*;
    use XdbcDatetimeSubcode::*;
    let mut builder = XdbcTypeInfoDataBuilder::new();
    for info in [
        plain("boolean", XdbcBit, 1),
        number("tinyint", XdbcTinyint, 3, 10),
        number("smallint", XdbcSmallint, 5, 10),
        number("integer", XdbcInteger, 10, 10),
        number("bigint", XdbcBigint, 19, 10),
        number("real", XdbcReal, 24, 2),
        number("double", XdbcDouble, 53, 2),
        XdbcTypeInfo {
            create_params: Some(vec!["precision".into(), "scale".into()]),
            minimum_scale: Some(0),
            maximum_scale: Some(38),
            ..number("decimal", XdbcDecimal, 38, 10)
        },
        XdbcTypeInfo {
            case_sensitive: true,
            searchable: Searchable::Full,
            ..quoted("varchar", XdbcVarchar, i32::MAX, "'")
        },
        XdbcTypeInfo {
            case_sensitive: true,
            ..quoted("json", XdbcLongvarchar, i32::MAX, "JSON '")
        },
        quoted("varbinary", XdbcVarbinary, i32::MAX, "X'"),
        XdbcTypeInfo {
            sql_data_type: XdbcDatetime,
            // ODBC's code for a date has the number that Flight SQL gives to a year.
            datetime_subcode: Some(XdbcSubcodeYear),
            ..quoted("date", XdbcDate, 10, "DATE '")
        },
        fractional(XdbcSubcodeTime, quoted("time", XdbcTime, 18, "TIME '")),
        fractional(XdbcSubcodeTimestamp, quoted("timestamp", XdbcTimestamp, 29, "TIMESTAMP '")),
    ] {
        builder.append(info);
    }
    builder.build().expect("the table is constant")
});

fn plain(name: &str, data_type: XdbcDataType, size: i32) -> XdbcTypeInfo {
    XdbcTypeInfo {
        type_name: name.into(),
        local_type_name: Some(name.into()),
        data_type,
        sql_data_type: data_type,
        column_size: Some(size),
        nullable: Nullable::NullabilityNullable,
        searchable: Searchable::Basic,
        ..XdbcTypeInfo::default()
    }
}

fn number(name: &str, data_type: XdbcDataType, digits: i32, radix: i32) -> XdbcTypeInfo {
    XdbcTypeInfo {
        unsigned_attribute: Some(false),
        auto_increment: Some(false),
        num_prec_radix: Some(radix),
        ..plain(name, data_type, digits)
    }
}

fn quoted(name: &str, data_type: XdbcDataType, size: i32, prefix: &str) -> XdbcTypeInfo {
    XdbcTypeInfo {
        literal_prefix: Some(prefix.into()),
        literal_suffix: Some("'".into()),
        ..plain(name, data_type, size)
    }
}

/// A time with up to nine digits after the second.
fn fractional(subcode: XdbcDatetimeSubcode, info: XdbcTypeInfo) -> XdbcTypeInfo {
    XdbcTypeInfo {
        create_params: Some(vec!["precision".into()]),
        minimum_scale: Some(0),
        maximum_scale: Some(9),
        sql_data_type: XdbcDataType::XdbcDatetime,
        datetime_subcode: Some(subcode),
        ..info
    }
}
