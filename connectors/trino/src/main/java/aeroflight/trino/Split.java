package aeroflight.trino;

import io.airlift.slice.SizeOf;
import io.trino.spi.connector.ConnectorSplit;

/**
 * One Flight endpoint, which any worker can read from any replica.
 *
 * @param comparesKeys whether Trino tests the keys for equality, and so must see every one
 */
public record Split(byte[] ticket, boolean comparesKeys) implements ConnectorSplit {
    private static final int INSTANCE_SIZE = SizeOf.instanceSize(Split.class);

    @Override
    public long getRetainedSizeInBytes() {
        return INSTANCE_SIZE + SizeOf.sizeOf(ticket);
    }
}
