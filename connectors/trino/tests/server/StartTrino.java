/** Runs Trino's own server until its input closes, so that it never outlives the tests. */
void main(String[] arguments) throws IOException {
    new io.trino.server.Server().start(arguments[0]);
    System.in.readAllBytes();
    Runtime.getRuntime().halt(0);
}
