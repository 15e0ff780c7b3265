"""The records that the client tests read, written by the official Python client."""

import datetime
from decimal import Decimal

import aerospike
import pyarrow as pa
from aerospike_helpers.batch import records as batch
from aerospike_helpers.operations import operations

NUMBERS = 10_000
MOMENT = datetime.datetime(2024, 2, 29, 12, 34, 56, 789_000)
MOMENT_MILLIS = 1_709_210_096_789
JOB = pa.struct([("job", pa.string()), ("years", pa.int64())])

# Each column of `types`: its SQL type, the stored value, and the Arrow type and value read.
TYPES = {
    "id": ("bigint", 1, pa.int64(), 1),
    "flag": ("boolean", True, pa.bool_(), True),
    "tiny": ("tinyint", -128, pa.int8(), -128),
    "small": ("smallint", 32_767, pa.int16(), 32_767),
    "medium": ("integer", -(2**31), pa.int32(), -(2**31)),
    "big": ("bigint", 2**63 - 1, pa.int64(), 2**63 - 1),
    "single": ("real", 1.5, pa.float32(), 1.5),
    "ratio": ("double", -2.25, pa.float64(), -2.25),
    "price": ("decimal(10,2)", "1234.56", pa.decimal128(10, 2), Decimal("1234.56")),
    "label": ("varchar", "Größe 大 📏", pa.string(), "Größe 大 📏"),
    "raw": ("varbinary", bytearray(b"\x00\xff"), pa.binary(), b"\x00\xff"),
    "born": ("date", 1_709_164_800_000, pa.date32(), MOMENT.date()),
    "moment": ("timestamp(3)", MOMENT_MILLIS, pa.timestamp("ms"), MOMENT),
    "instant": (
        "timestamp(3) with time zone",
        MOMENT_MILLIS,
        pa.timestamp("ms", "UTC"),
        MOMENT.replace(tzinfo=datetime.UTC),
    ),
    "document": ("json", {"a": [1, "x"]}, pa.string(), '{"a":[1,"x"]}'),
    "scores": ("array(bigint)", [1, 2], pa.list_(pa.int64()), [1, 2]),
    "stock": ("map(varchar, bigint)", {"k": 7}, pa.map_(pa.string(), pa.int64()), [("k", 7)]),
    "career": (
        "row(job varchar, years bigint)",
        {"job": "Pilot", "years": 3},
        JOB,
        {"job": "Pilot", "years": 3},
    ),
}
PEOPLE = [
    (1, "Ada", 36, "Lagos"),
    (2, "Ben", 17, "Porto"),
    (3, "Chen", 52, "Lagos"),
    (4, "Dara", None, "Pune"),
]
PEOPLE_COLUMNS = {"id": "bigint", "firstName": "varchar", "age": "integer", "city": "varchar"}


def definitions():
    """`other.cities` has none, and is inferred."""
    tables = {
        "types": {name: column[0] for name, column in TYPES.items()},
        "people": PEOPLE_COLUMNS,
        "numbers": {"id": "bigint", "label": "varchar"},
    }
    return [
        {
            "schemaName": "test",
            "tableName": table,
            "primaryKey": "id",
            "columns": [
                {"name": name, "type": kind, "comment": f"About {name}"}
                for name, kind in columns.items()
            ],
        }
        for table, columns in tables.items()
    ]


def load(client):
    client.put(("test", "types", 1), {name: column[1] for name, column in TYPES.items()})
    client.put(("test", "types", 2), {"id": 2})
    for person in PEOPLE:
        bins = zip(PEOPLE_COLUMNS, person, strict=True)
        client.put(("test", "people", person[0]), {k: v for k, v in bins if v is not None})
    for city, country in [("Lagos", "NG"), ("Porto", "PT")]:
        stored_key = {"key": aerospike.POLICY_KEY_SEND}
        client.put(("other", "cities", city), {"country": country}, policy=stored_key)
    writes = [
        batch.Write(
            ("test", "numbers", n), [operations.write("id", n), operations.write("label", f"n{n}")]
        )
        for n in range(NUMBERS)
    ]
    assert client.batch_write(batch.BatchRecords(writes)).result == 0
