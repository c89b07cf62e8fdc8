"""Real databases for the SQL tests. Values go in through bound parameters, and never through the code under test."""

import os
import sqlite3
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from sqlglot import exp

from eprc.export.dialects import find_dialect

TYPES = {"float64": "DOUBLE PRECISION", "float32": "FLOAT4", "int64": "BIGINT", "bool": "BOOLEAN"}


class Database:
    mark, spelt, real, has_infinity = "?", (), True, True

    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, frame, name='"data"'):
        """Gaps in floats alternate between NULL and NaN. A last column `n` numbers the rows."""
        frame, types, columns = frame.assign(n=range(len(frame))), [], []
        for _, column in frame.items():
            dtype = column.cat.categories.dtype if column.dtype == "category" else column.dtype
            kind = TYPES.get(str(dtype).lower().removesuffix("ean"), "TEXT")
            types.append(dict(self.spelt).get(kind, kind))
            column = column.astype(str).astype(float) if dtype == np.float32 else column  # as it shows
            gaps = (None, np.nan if dtype.kind == "f" and self.has_infinity else None)
            columns.append([gaps[at % 2] if pd.isna(x) else x for at, x in enumerate(column.astype(object))])
        self.create(name, list(frame), types, list(zip(*columns, strict=True)))

    def create(self, name, columns, types, rows):
        fields = ", ".join('"' + c.replace('"', '""') + f'" {t}' for c, t in zip(columns, types, strict=True))
        self.run(f"DROP TABLE IF EXISTS {name}")
        self.run(f"CREATE TABLE {name} ({fields})")
        self.insert(name, rows)

    def insert(self, name, rows):
        marks = ", ".join([f"({', '.join([self.mark] * len(rows[0]))})"] * len(rows))
        self.run(f"INSERT INTO {name} VALUES {marks}", [value for row in rows for value in row])

    def cursor(self):
        return self.connection.cursor()

    def run(self, query, *parameters):
        cursor = self.cursor()
        cursor.execute(query, *parameters)
        return ([entry[0] for entry in cursor.description], cursor.fetchall()) if cursor.description else None

    def query(self, query):
        """A query's result, in the order of the table."""
        names, rows = self.run(query)
        return pd.DataFrame(list(rows), columns=names, dtype=object).sort_values("n", ignore_index=True)


class DuckDB(Database):
    def cursor(self):
        return self.connection

    def insert(self, name, rows):
        arrays = [pa.array(column) for column in zip(*rows, strict=True)]
        self.connection.from_arrow(pa.table(arrays, list(map(str, range(len(arrays)))))).insert_into(name)


class Translated(DuckDB):
    """A warehouse that cannot be had here: sqlglot reads its query, and DuckDB runs the translation."""

    real = False

    def __init__(self, dialect, connection):
        super().__init__(dialect, connection)
        self.has_infinity = dialect != "sqlserver"
        if dialect in ("snowflake", "bigquery"):  # these have no single precision
            self.spelt = (("FLOAT4", "DOUBLE"),)

    def query(self, query):
        query = query.replace("CROSS APPLY", "CROSS JOIN LATERAL").replace(" AS REAL)", " AS SINGLE)")
        (statement,) = sqlglot.parse(query, find_dialect(self.dialect).name)
        for node in reversed(list(statement.walk())):
            node.replace(in_duckdb(node))
        return super().query(statement.sql("duckdb").replace(" AS SINGLE)", " AS REAL)"))


def in_duckdb(node):
    """What sqlglot leaves untranslated: collations, names of types, and SQL Server's floats and texts."""

    def is_text(part):
        return part.is_string or isinstance(part, exp.Chr | exp.DPipe) or part.is_type("nvarchar")

    if isinstance(node, exp.Collate):
        return node.this
    if isinstance(node, exp.DataType) and node.is_type("float"):
        return exp.DataType.build("double")
    if isinstance(node, exp.Anonymous) and node.name == "SYSTEM$TYPEOF":
        return exp.func("TYPEOF", node.expressions[0])
    if isinstance(node, exp.Anonymous) and node.name == "DATALENGTH":
        return exp.func("IF", exp.func("TYPEOF", node.expressions[0]).eq("FLOAT"), 4, 8)
    if isinstance(node, exp.Literal) and node.name == "STRING":
        return exp.Literal.string("VARCHAR")
    if isinstance(node, exp.National):
        return exp.Literal.string(node.name)
    if isinstance(node, exp.Anonymous) and node.name == "NCHAR":
        return exp.Chr(expressions=node.expressions)
    if isinstance(node, exp.Add) and (is_text(node.left) or is_text(node.right)):
        return exp.DPipe(this=node.left, expression=node.right)
    return node


class Postgres(Database):
    mark = "%s"


class MariaDB(Database):
    mark, has_infinity = "%s", False
    spelt = (("FLOAT4", "DOUBLE"),)  # its FLOAT shows only six digits


class Trino(Database):
    spelt = (("FLOAT4", "REAL"), ("TEXT", "VARCHAR"))


class Spark(Database):
    spelt = (("DOUBLE PRECISION", "DOUBLE"), ("FLOAT4", "REAL"), ("TEXT", "STRING"))

    def create(self, name, columns, types, rows):
        fields = ", ".join(f"`{c.replace('`', '``')}` {t}" for c, t in zip(columns, types, strict=True))
        self.connection.createDataFrame(rows, fields).createOrReplaceTempView(name.replace('"', "`"))

    def run(self, query):
        result = self.connection.sql(query)
        return result.columns, result.collect()


def address(variable, advice):
    return os.environ.get(variable) or pytest.skip(f"{variable} does not name a server; {advice}")


@contextmanager
def connect(dialect, folder):
    """A database of the dialect, with a schema of this process's own."""
    own = f"test_{os.getpid()}"
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as connection:
            yield Database(dialect, connection)
    elif dialect == "postgres":
        server = address("EPRC_POSTGRES", "use tools/with_postgres.sh")
        with pytest.importorskip("psycopg").connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {own}; SET search_path = {own}")
            yield Postgres(dialect, connection)
    elif dialect == "mysql":
        server = address("EPRC_MARIADB", "use tools/with_mariadb.sh")
        with pytest.importorskip("pymysql").connect(unix_socket=server) as connection:
            database = MariaDB(dialect, connection)
            database.run(f"DROP DATABASE IF EXISTS {own}")
            database.run(f"CREATE DATABASE {own} COLLATE utf8mb4_general_ci")
            database.run("SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')")  # for the tests' own statements
            connection.select_db(own)
            yield database
    elif dialect == "trino":
        port = address("EPRC_TRINO_PORT", "start one on this machine, with a catalog named memory")
        options = {"user": "eprc", "catalog": "memory", "schema": "default"}
        with pytest.importorskip("trino.dbapi").connect("127.0.0.1", int(port), **options) as connection:
            yield Trino(dialect, connection)
    elif dialect == "spark":
        builder = pytest.importorskip("pyspark.sql").SparkSession.builder.master("local[1]")
        settings = dict.fromkeys(["spark.driver.host", "spark.driver.bindAddress"], "127.0.0.1")
        settings |= {"spark.ui.enabled": "false", "spark.sql.warehouse.dir": str(folder)}
        with builder.config(map=settings | {"spark.sql.ansi.enabled": "false"}).getOrCreate() as session:
            yield Spark(dialect, session)
    else:
        with duckdb.connect(config={"threads": 1}) as connection:
            yield (DuckDB if dialect == "duckdb" else Translated)(dialect, connection)
