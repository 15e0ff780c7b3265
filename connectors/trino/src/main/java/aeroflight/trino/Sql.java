package aeroflight.trino;

import static java.lang.Math.toIntExact;

import com.google.common.base.Utf8;
import io.airlift.slice.Slice;
import io.trino.spi.type.BigintType;
import io.trino.spi.type.BooleanType;
import io.trino.spi.type.DateType;
import io.trino.spi.type.DecimalType;
import io.trino.spi.type.DoubleType;
import io.trino.spi.type.Int128;
import io.trino.spi.type.IntegerType;
import io.trino.spi.type.RealType;
import io.trino.spi.type.SmallintType;
import io.trino.spi.type.TimestampType;
import io.trino.spi.type.TimestampWithTimeZoneType;
import io.trino.spi.type.TinyintType;
import io.trino.spi.type.Type;
import io.trino.spi.type.VarbinaryType;
import io.trino.spi.type.VarcharType;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.time.format.DateTimeFormatterBuilder;
import java.time.temporal.ChronoField;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Optional;

/** Names and values written as SQL. No other class puts a user's text into a statement. */
final class Sql {
    private static final DateTimeFormatter TIMESTAMP = new DateTimeFormatterBuilder()
            .appendPattern("uuuu-MM-dd HH:mm:ss")
            .appendFraction(ChronoField.NANO_OF_SECOND, 0, 9, true)
            .toFormatter(Locale.ROOT);
    private static final Instant FIRST_DAY = Instant.parse("0001-01-01T00:00:00Z");
    private static final Instant LAST_DAY = Instant.parse("9999-12-31T23:59:59.999999999Z");
    private static final Instant FIRST_NANO = Instant.EPOCH.plusNanos(Long.MIN_VALUE);
    private static final Instant LAST_NANO = Instant.EPOCH.plusNanos(Long.MAX_VALUE);

    private Sql() {}

    static String identifier(String name) {
        return '"' + name.replace("\"", "\"\"") + '"';
    }

    static String string(String text) {
        return "'" + text.replace("'", "''") + "'";
    }

    /** Empty for a value that the gateway could not be given exactly. */
    static Optional<String> literal(Type type, Object value) {
        if (value == null) {
            return Optional.of("NULL");
        }
        return Optional.ofNullable(
                switch (type) {
                    case BooleanType _, TinyintType _, SmallintType _, IntegerType _, BigintType _ -> value.toString();
                    case RealType _ -> floating("REAL", Float.intBitsToFloat(toIntExact((long) value)));
                    case DoubleType _ -> floating("DOUBLE", (Double) value);
                    case DecimalType decimal -> {
                        BigInteger unscaled =
                                decimal.isShort() ? BigInteger.valueOf((long) value) : ((Int128) value).toBigInteger();
                        yield "DECIMAL " + string(new BigDecimal(unscaled, decimal.getScale()).toPlainString());
                    }
                    case VarcharType _ ->
                        Utf8.isWellFormed(((Slice) value).getBytes()) ? string(((Slice) value).toStringUtf8()) : null;
                    case VarbinaryType _ -> "X'" + HexFormat.of().formatHex(((Slice) value).getBytes()) + "'";
                    case DateType _ -> {
                        LocalDate day = LocalDate.ofEpochDay((long) value);
                        yield day.getYear() >= 1 && day.getYear() <= 9999 ? "DATE '" + day + "'" : null;
                    }
                    case TimestampType timestamp -> timestamp(Instants.of(type, value), timestamp.getPrecision(), "");
                    case TimestampWithTimeZoneType timestamp ->
                        timestamp(Instants.of(type, value), timestamp.getPrecision(), " UTC");
                    default -> null;
                });
    }

    /** Joins in halves, so that a long list does not nest past the gateway's limit. */
    static String join(String operator, List<String> terms) {
        if (terms.size() == 1) {
            return terms.getFirst();
        }
        int half = terms.size() / 2;
        return "(%s %s %s)"
                .formatted(
                        join(operator, terms.subList(0, half)),
                        operator,
                        join(operator, terms.subList(half, terms.size())));
    }

    /** Trino's own IN and = disagree about NaN, so it is left to Trino. */
    private static String floating(String type, Number value) {
        return Double.isNaN(value.doubleValue()) ? null : type + " " + string(value.toString());
    }

    private static String timestamp(Instant instant, int precision, String zone) {
        boolean countsNanos = precision > 6;
        if (precision > 9
                || instant.isBefore(countsNanos ? FIRST_NANO : FIRST_DAY)
                || instant.isAfter(countsNanos ? LAST_NANO : LAST_DAY)) {
            return null;
        }
        return "TIMESTAMP '" + TIMESTAMP.format(instant.atOffset(ZoneOffset.UTC)) + zone + "'";
    }
}
