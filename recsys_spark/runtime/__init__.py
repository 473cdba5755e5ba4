"""What Spark needs on this machine: Java, jars, and quick starts for the JVM and its Python workers."""
