package org.apache.hadoop.fs.local;

import java.io.IOException;
import java.net.URI;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;

/** Lacking its native library, a NodeManager would start chmod for every file that it unpacks. */
public class QuickLocalFs extends LocalFs {
  QuickLocalFs(URI uri, Configuration conf) throws IOException, URISyntaxException {
    super(uri, conf);
  }

  @Override
  public void setPermission(Path path, FsPermission permission) throws IOException {
    Files.setAttribute(Paths.get(path.toUri().getPath()), "unix:mode", (int) permission.toShort());
  }
}
