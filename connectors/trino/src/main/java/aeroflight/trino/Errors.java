package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.GENERIC_INSUFFICIENT_RESOURCES;
import static io.trino.spi.StandardErrorCode.GENERIC_USER_ERROR;
import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;
import static io.trino.spi.StandardErrorCode.PERMISSION_DENIED;

import io.trino.spi.ErrorCode;
import io.trino.spi.ErrorCodeSupplier;
import io.trino.spi.ErrorType;
import io.trino.spi.StandardErrorCode;
import io.trino.spi.TrinoException;
import java.util.concurrent.CompletionException;
import org.apache.arrow.flight.FlightRuntimeException;
import org.apache.arrow.flight.FlightStatusCode;

/** The connector's error codes, and the one map from Flight's statuses to Trino's errors. */
enum Errors implements ErrorCodeSupplier {
    AEROFLIGHT_ERROR(0),
    AEROFLIGHT_UNAVAILABLE(1),
    AEROFLIGHT_TABLE_CHANGED(2);

    private static final int FIRST_CODE = 0x7AE0_0000;

    private final ErrorCode code;

    Errors(int offset) {
        code = new ErrorCode(FIRST_CODE + offset, name(), ErrorType.EXTERNAL);
    }

    @Override
    public ErrorCode toErrorCode() {
        return code;
    }

    static boolean isUnavailable(Throwable failure) {
        return failure instanceof FlightRuntimeException flight
                && flight.status().code() == FlightStatusCode.UNAVAILABLE;
    }

    static TrinoException translate(Throwable failure) {
        return switch (failure) {
            case TrinoException trino -> trino;
            case CompletionException wrapper -> translate(wrapper.getCause());
            case FlightRuntimeException flight ->
                new TrinoException(code(flight.status().code()), message(flight), flight);
            default -> new TrinoException(AEROFLIGHT_ERROR, "Aeroflight: " + failure, failure);
        };
    }

    private static ErrorCodeSupplier code(FlightStatusCode status) {
        return switch (status) {
            case INVALID_ARGUMENT -> GENERIC_USER_ERROR;
            case NOT_FOUND -> StandardErrorCode.NOT_FOUND;
            case ALREADY_EXISTS -> StandardErrorCode.ALREADY_EXISTS;
            case UNAUTHENTICATED, UNAUTHORIZED -> PERMISSION_DENIED;
            case UNIMPLEMENTED -> NOT_SUPPORTED;
            case RESOURCE_EXHAUSTED -> GENERIC_INSUFFICIENT_RESOURCES;
            case UNAVAILABLE -> AEROFLIGHT_UNAVAILABLE;
            default -> AEROFLIGHT_ERROR;
        };
    }

    /** A failure to connect says only "io exception", and keeps the reason in its cause. */
    private static String message(FlightRuntimeException failure) {
        Throwable cause = failure.status().cause();
        return "Aeroflight: " + failure.getMessage() + (cause == null ? "" : " (%s)".formatted(cause.getMessage()));
    }
}
