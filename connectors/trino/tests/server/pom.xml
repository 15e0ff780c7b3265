<?xml version="1.0" encoding="UTF-8"?>
<!-- Trino's server and its tpch plugin as jars, since Maven Central has no tarball of them. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>aeroflight</groupId>
  <artifactId>trino-test-server</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <!-- The tests give trino.version, and trino.artifact: trino-main or trino-tpch. -->
  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>io.trino</groupId>
        <artifactId>trino-root</artifactId>
        <version>${trino.version}</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>io.trino</groupId>
      <artifactId>${trino.artifact}</artifactId>
      <version>${trino.version}</version>
    </dependency>
  </dependencies>
</project>
