package aeroflight.trino;

import static java.lang.Math.addExact;
import static java.lang.Math.floorDiv;
import static java.lang.Math.floorMod;
import static java.lang.Math.multiplyExact;
import static java.time.temporal.ChronoUnit.MICROS;

import io.trino.spi.block.BlockBuilder;
import io.trino.spi.type.DateTimeEncoding;
import io.trino.spi.type.LongTimestamp;
import io.trino.spi.type.LongTimestampWithTimeZone;
import io.trino.spi.type.TimeZoneKey;
import io.trino.spi.type.TimestampType;
import io.trino.spi.type.Type;
import java.time.Instant;
import org.apache.arrow.vector.types.TimeUnit;

/** Trino's four forms of a timestamp, to and from an instant. */
final class Instants {
    private static final int PICOS_PER_NANO = 1000;

    private Instants() {}

    static Instant of(Type type, Object value) {
        return switch (value) {
            case LongTimestamp exact ->
                Instant.EPOCH.plus(exact.getEpochMicros(), MICROS).plusNanos(exact.getPicosOfMicro() / PICOS_PER_NANO);
            case LongTimestampWithTimeZone exact ->
                Instant.ofEpochMilli(exact.getEpochMillis()).plusNanos(exact.getPicosOfMilli() / PICOS_PER_NANO);
            default ->
                type instanceof TimestampType
                        ? Instant.EPOCH.plus((long) value, MICROS)
                        : Instant.ofEpochMilli(DateTimeEncoding.unpackMillisUtc((long) value));
        };
    }

    /** How many of the unit have passed since 1970. */
    static long count(Instant instant, TimeUnit unit) {
        long perSecond = perSecond(unit);
        // Before 1970 the whole seconds alone can overflow where the sum does not.
        int carry = instant.getEpochSecond() < 0 ? 1 : 0;
        long fraction = instant.getNano() / (1_000_000_000 / perSecond) - carry * perSecond;
        return addExact(multiplyExact(instant.getEpochSecond() + carry, perSecond), fraction);
    }

    /** Writes a count of units since 1970. A time zone is always UTC. */
    static void write(Type type, BlockBuilder builder, long count, TimeUnit unit) {
        long perSecond = perSecond(unit);
        long seconds = floorDiv(count, perSecond);
        int nanos = (int) (floorMod(count, perSecond) * (1_000_000_000 / perSecond));
        boolean isShort = type.getJavaType() == long.class;
        if (type instanceof TimestampType) {
            long micros = addExact(multiplyExact(seconds, 1_000_000), nanos / 1000);
            if (isShort) {
                type.writeLong(builder, micros);
            } else {
                type.writeObject(builder, new LongTimestamp(micros, nanos % 1000 * PICOS_PER_NANO));
            }
            return;
        }
        long millis = addExact(multiplyExact(seconds, 1000), nanos / 1_000_000);
        if (isShort) {
            type.writeLong(builder, DateTimeEncoding.packDateTimeWithZone(millis, TimeZoneKey.UTC_KEY));
        } else {
            type.writeObject(
                    builder,
                    LongTimestampWithTimeZone.fromEpochMillisAndFraction(
                            millis, nanos % 1_000_000 * PICOS_PER_NANO, TimeZoneKey.UTC_KEY));
        }
    }

    static long perSecond(TimeUnit unit) {
        return switch (unit) {
            case SECOND -> 1;
            case MILLISECOND -> 1000;
            case MICROSECOND -> 1_000_000;
            case NANOSECOND -> 1_000_000_000;
        };
    }
}
