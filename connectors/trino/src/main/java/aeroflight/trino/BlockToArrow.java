package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.NUMERIC_VALUE_OUT_OF_RANGE;

import io.airlift.slice.Slice;
import io.trino.spi.Page;
import io.trino.spi.TrinoException;
import io.trino.spi.block.Block;
import io.trino.spi.block.SqlMap;
import io.trino.spi.block.SqlRow;
import io.trino.spi.type.ArrayType;
import io.trino.spi.type.DateType;
import io.trino.spi.type.DecimalType;
import io.trino.spi.type.Int128;
import io.trino.spi.type.MapType;
import io.trino.spi.type.RealType;
import io.trino.spi.type.RowType;
import io.trino.spi.type.Type;
import io.trino.spi.type.TypeUtils;
import java.time.Instant;
import java.util.List;
import org.apache.arrow.vector.BaseIntVector;
import org.apache.arrow.vector.BaseVariableWidthVector;
import org.apache.arrow.vector.BitVector;
import org.apache.arrow.vector.DateDayVector;
import org.apache.arrow.vector.DecimalVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.Float4Vector;
import org.apache.arrow.vector.Float8Vector;
import org.apache.arrow.vector.TimeStampVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.complex.ListVector;
import org.apache.arrow.vector.complex.MapVector;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.arrow.vector.types.pojo.ArrowType;

/** Copies Trino blocks into Arrow vectors of the types that {@link Types#arrow} gives. */
final class BlockToArrow {
    private BlockToArrow() {}

    static void fill(VectorSchemaRoot batch, List<Column> columns, Page page) {
        batch.allocateNew();
        for (int channel = 0; channel < columns.size(); channel++) {
            Column column = columns.get(channel);
            try {
                copy(column.type(), page.getBlock(channel), 0, page.getPositionCount(), batch.getVector(channel), 0);
            } catch (ArithmeticException e) {
                throw new TrinoException(
                        NUMERIC_VALUE_OUT_OF_RANGE,
                        "Column %s: a timestamp with nanoseconds must lie between the years 1678 and 2261"
                                .formatted(column.name()),
                        e);
            }
        }
        batch.setRowCount(page.getPositionCount());
    }

    /** A slot that is never set is null. */
    private static void copy(Type type, Block block, int first, int count, FieldVector vector, int firstSlot) {
        for (int step = 0; step < count; step++) {
            if (!block.isNull(first + step)) {
                set(type, block, first + step, vector, firstSlot + step);
            }
        }
    }

    private static void set(Type type, Block block, int position, FieldVector vector, int slot) {
        switch (vector) {
            case BaseIntVector integers -> integers.setWithPossibleTruncate(slot, type.getLong(block, position));
            case BaseVariableWidthVector text -> {
                Slice value = type.getSlice(block, position);
                text.setSafe(slot, value.byteArray(), value.byteArrayOffset(), value.length());
            }
            case Float8Vector doubles -> doubles.setSafe(slot, type.getDouble(block, position));
            case Float4Vector reals -> reals.setSafe(slot, RealType.REAL.getFloat(block, position));
            case BitVector booleans -> booleans.setSafe(slot, type.getBoolean(block, position) ? 1 : 0);
            case DateDayVector days -> days.setSafe(slot, DateType.DATE.getInt(block, position));
            case DecimalVector decimals
            when ((DecimalType) type).isShort() -> decimals.setSafe(slot, type.getLong(block, position));
            case DecimalVector decimals ->
                decimals.setBigEndianSafe(slot, ((Int128) type.getObject(block, position)).toBigEndianBytes());
            case TimeStampVector timestamps -> {
                Instant instant = Instants.of(type, TypeUtils.readNativeValue(type, block, position));
                timestamps.setSafe(
                        slot,
                        Instants.count(
                                instant,
                                ((ArrowType.Timestamp) vector.getField().getType()).getUnit()));
            }
            case MapVector maps -> setMap((MapType) type, ((MapType) type).getObject(block, position), maps, slot);
            case ListVector lists -> {
                Block elements = ((ArrayType) type).getObject(block, position);
                copy(
                        ((ArrayType) type).getElementType(),
                        elements,
                        0,
                        elements.getPositionCount(),
                        lists.getDataVector(),
                        lists.startNewValue(slot));
                lists.endValue(slot, elements.getPositionCount());
            }
            case StructVector rows -> setRow((RowType) type, ((RowType) type).getObject(block, position), rows, slot);
            default -> throw new IllegalArgumentException("No Trino type is sent as " + vector.getField());
        }
    }

    private static void setMap(MapType type, SqlMap map, MapVector maps, int slot) {
        StructVector entries = (StructVector) maps.getDataVector();
        int firstEntry = maps.startNewValue(slot);
        for (int entry = 0; entry < map.getSize(); entry++) {
            entries.setIndexDefined(firstEntry + entry);
        }
        copy(type.getKeyType(), map.getRawKeyBlock(), map.getRawOffset(), map.getSize(), child(entries, 0), firstEntry);
        copy(
                type.getValueType(),
                map.getRawValueBlock(),
                map.getRawOffset(),
                map.getSize(),
                child(entries, 1),
                firstEntry);
        maps.endValue(slot, map.getSize());
    }

    private static void setRow(RowType type, SqlRow row, StructVector rows, int slot) {
        rows.setIndexDefined(slot);
        for (int field = 0; field < row.getFieldCount(); field++) {
            copy(
                    type.getFields().get(field).getType(),
                    row.getRawFieldBlock(field),
                    row.getRawIndex(),
                    1,
                    child(rows, field),
                    slot);
        }
    }

    private static FieldVector child(StructVector parent, int position) {
        return (FieldVector) parent.getChildByOrdinal(position);
    }
}
