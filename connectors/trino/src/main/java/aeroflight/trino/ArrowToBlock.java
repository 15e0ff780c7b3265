package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;
import static io.trino.spi.StandardErrorCode.NUMERIC_VALUE_OUT_OF_RANGE;

import io.airlift.slice.Slices;
import io.trino.plugin.base.util.JsonTypeUtil;
import io.trino.spi.TrinoException;
import io.trino.spi.block.ArrayBlock;
import io.trino.spi.block.Bitmap;
import io.trino.spi.block.Block;
import io.trino.spi.block.BlockBuilder;
import io.trino.spi.block.ByteArrayBlock;
import io.trino.spi.block.Int128ArrayBlock;
import io.trino.spi.block.IntArrayBlock;
import io.trino.spi.block.LongArrayBlock;
import io.trino.spi.block.RowBlock;
import io.trino.spi.block.ShortArrayBlock;
import io.trino.spi.block.VariableWidthBlock;
import io.trino.spi.type.ArrayType;
import io.trino.spi.type.BigintType;
import io.trino.spi.type.BooleanType;
import io.trino.spi.type.DateType;
import io.trino.spi.type.DecimalType;
import io.trino.spi.type.DoubleType;
import io.trino.spi.type.IntegerType;
import io.trino.spi.type.MapType;
import io.trino.spi.type.RealType;
import io.trino.spi.type.RowType;
import io.trino.spi.type.SmallintType;
import io.trino.spi.type.TimeType;
import io.trino.spi.type.TimestampType;
import io.trino.spi.type.TimestampWithTimeZoneType;
import io.trino.spi.type.TinyintType;
import io.trino.spi.type.Type;
import io.trino.spi.type.VarbinaryType;
import io.trino.spi.type.VarcharType;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;

/** Copies Arrow vectors into Trino blocks. The layouts agree, so most take one bulk copy a buffer. */
final class ArrowToBlock {
    private static final long PICOS_PER_SECOND = 1_000_000_000_000L;

    private ArrowToBlock() {}

    static Block convert(Type type, FieldVector vector) {
        return convert(type, vector, Optional.empty());
    }

    /** Trino wants the fields of a null row to be null, so {@code outer} has the validity of the rows around. */
    private static Block convert(Type type, FieldVector vector, Optional<long[]> outer) {
        int count = vector.getValueCount();
        if (count == 0) {
            return type.createBlockBuilder(null, 0).build();
        }
        Optional<long[]> valid = validity(vector, outer);
        return switch (type) {
            case BigintType _, DoubleType _ -> new LongArrayBlock(count, valid, longs(vector.getDataBuffer(), count));
            case IntegerType _, RealType _, DateType _ ->
                new IntArrayBlock(count, valid, ints(vector.getDataBuffer(), count));
            case SmallintType _ -> {
                short[] values = new short[count];
                view(vector.getDataBuffer(), count * Short.BYTES)
                        .asShortBuffer()
                        .get(values);
                yield new ShortArrayBlock(count, valid, values);
            }
            case TinyintType _ -> new ByteArrayBlock(count, valid, bytes(vector.getDataBuffer(), count));
            case BooleanType _ -> new ByteArrayBlock(count, valid, booleans(vector.getDataBuffer(), count));
            case DecimalType decimal -> decimals(decimal, vector, valid);
            case VarcharType _, VarbinaryType _ -> text(vector, valid);
            case TimestampType _, TimestampWithTimeZoneType _ -> timestamps(type, vector, valid);
            case TimeType _ -> times(vector, valid);
            case ArrayType array -> {
                Entries entries = Entries.of(vector, valid);
                Block elements = convert(
                        array.getElementType(), vector.getChildrenFromFields().getFirst());
                yield ArrayBlock.fromElementBlock(count, valid, entries.offsets(), entries.select(elements));
            }
            case MapType map -> {
                Entries entries = Entries.of(vector, valid);
                List<FieldVector> pair =
                        vector.getChildrenFromFields().getFirst().getChildrenFromFields();
                Block keys = entries.select(convert(map.getKeyType(), pair.getFirst()));
                yield map.createBlockFromKeyValue(
                        valid, entries.offsets(), keys, entries.select(convert(map.getValueType(), pair.getLast())));
            }
            case RowType row -> {
                List<FieldVector> children = vector.getChildrenFromFields();
                Block[] fields = new Block[row.getFields().size()];
                Arrays.setAll(
                        fields, index -> convert(row.getFields().get(index).getType(), children.get(index), valid));
                yield RowBlock.fromNotNullSuppressedFieldBlocks(count, valid, fields);
            }
            case Type _ when Types.isJson(type) -> json(type, text(vector, valid));
            default ->
                throw new TrinoException(
                        NOT_SUPPORTED,
                        "Cannot read the type %s; cast it, to varchar for example".formatted(type.getDisplayName()));
        };
    }

    private static Optional<long[]> validity(FieldVector vector, Optional<long[]> outer) {
        int count = vector.getValueCount();
        long[] words = bits(vector.getValidityBuffer(), count);
        outer.ifPresent(mask -> Arrays.setAll(words, index -> words[index] & mask[index]));
        return Bitmap.hasUnsetBit(words, 0, count) ? Optional.of(words) : Optional.empty();
    }

    private static boolean isValid(Optional<long[]> valid, int position) {
        return valid.isEmpty() || Bitmap.isSet(valid.get(), 0, position);
    }

    private static VariableWidthBlock text(FieldVector vector, Optional<long[]> valid) {
        int count = vector.getValueCount();
        int[] offsets = ints(vector.getOffsetBuffer(), count + 1);
        return new VariableWidthBlock(
                count, Slices.wrappedBuffer(bytes(vector.getDataBuffer(), offsets[count])), offsets, valid);
    }

    /** Trino compares json by its bytes, so each value must be in Trino's form, with sorted keys. */
    private static Block json(Type type, VariableWidthBlock text) {
        BlockBuilder builder = type.createBlockBuilder(null, text.getPositionCount());
        for (int position = 0; position < text.getPositionCount(); position++) {
            if (text.isNull(position)) {
                builder.appendNull();
            } else {
                type.writeSlice(builder, JsonTypeUtil.jsonParse(text.getSlice(position)));
            }
        }
        return builder.build();
    }

    /** Arrow puts the low half first, and Trino the high one. */
    private static Block decimals(DecimalType type, FieldVector vector, Optional<long[]> valid) {
        int count = vector.getValueCount();
        long[] halves = longs(vector.getDataBuffer(), 2 * count);
        long[] values = new long[type.isShort() ? count : 2 * count];
        for (int index = 0; index < values.length; index++) {
            values[index] = halves[type.isShort() ? 2 * index : index ^ 1];
        }
        return type.isShort() ? new LongArrayBlock(count, valid, values) : new Int128ArrayBlock(count, valid, values);
    }

    private static Block timestamps(Type type, FieldVector vector, Optional<long[]> valid) {
        TimeUnit unit = ((ArrowType.Timestamp) vector.getField().getType()).getUnit();
        long[] counts = longs(vector.getDataBuffer(), vector.getValueCount());
        BlockBuilder builder = type.createBlockBuilder(null, counts.length);
        for (int position = 0; position < counts.length; position++) {
            if (!isValid(valid, position)) {
                builder.appendNull();
                continue;
            }
            try {
                Instants.write(type, builder, counts[position], unit);
            } catch (ArithmeticException | IllegalArgumentException e) {
                throw new TrinoException(
                        NUMERIC_VALUE_OUT_OF_RANGE,
                        "Column %s holds an instant beyond Trino's range; check its format".formatted(vector.getName()),
                        e);
            }
        }
        return builder.build();
    }

    private static Block times(FieldVector vector, Optional<long[]> valid) {
        ArrowType.Time time = (ArrowType.Time) vector.getField().getType();
        int count = vector.getValueCount();
        LongStream counts = time.getBitWidth() == Long.SIZE
                ? Arrays.stream(longs(vector.getDataBuffer(), count))
                : Arrays.stream(ints(vector.getDataBuffer(), count)).asLongStream();
        long picosPerUnit = PICOS_PER_SECOND / Instants.perSecond(time.getUnit());
        return new LongArrayBlock(
                count, valid, counts.map(units -> units * picosPerUnit).toArray());
    }

    /**
     * The ranges of a list's or a map's children. Arrow lets a null keep children, and Trino does not.
     *
     * @param kept the positions of the children that remain, if any must go
     */
    private record Entries(int[] offsets, Optional<int[]> kept) {
        static Entries of(FieldVector vector, Optional<long[]> valid) {
            int count = vector.getValueCount();
            int[] given = ints(vector.getOffsetBuffer(), count + 1);
            if (valid.isEmpty()
                    || IntStream.range(0, count).allMatch(row -> isValid(valid, row) || given[row] == given[row + 1])) {
                return new Entries(given, Optional.empty());
            }
            int[] offsets = new int[count + 1];
            for (int row = 0; row < count; row++) {
                offsets[row + 1] = offsets[row] + (isValid(valid, row) ? given[row + 1] - given[row] : 0);
            }
            IntStream kept = IntStream.range(0, count)
                    .filter(row -> isValid(valid, row))
                    .flatMap(row -> IntStream.range(given[row], given[row + 1]));
            return new Entries(offsets, Optional.of(kept.toArray()));
        }

        Block select(Block children) {
            return kept.map(positions -> children.copyPositions(positions, 0, positions.length))
                    .orElse(children);
        }
    }

    private static byte[] booleans(ArrowBuf buffer, int count) {
        long[] words = bits(buffer, count);
        byte[] values = new byte[count];
        for (int position = 0; position < count; position++) {
            values[position] = (byte) (words[position / Long.SIZE] >>> position & 1);
        }
        return values;
    }

    private static long[] bits(ArrowBuf buffer, int count) {
        long[] words = new long[Bitmap.wordsForBits(count)];
        byte[] padded = Arrays.copyOf(bytes(buffer, Math.ceilDiv(count, Byte.SIZE)), words.length * Long.BYTES);
        ByteBuffer.wrap(padded).order(ByteOrder.LITTLE_ENDIAN).asLongBuffer().get(words);
        return words;
    }

    private static long[] longs(ArrowBuf buffer, int count) {
        long[] values = new long[count];
        view(buffer, count * Long.BYTES).asLongBuffer().get(values);
        return values;
    }

    private static int[] ints(ArrowBuf buffer, int count) {
        int[] values = new int[count];
        view(buffer, count * Integer.BYTES).asIntBuffer().get(values);
        return values;
    }

    private static byte[] bytes(ArrowBuf buffer, int count) {
        byte[] values = new byte[count];
        buffer.getBytes(0, values);
        return values;
    }

    private static ByteBuffer view(ArrowBuf buffer, int length) {
        return buffer.nioBuffer(0, length).order(ByteOrder.LITTLE_ENDIAN);
    }
}
