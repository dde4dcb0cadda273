# Here and not in kubernetes/, because kustomize reads no file above its own folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - kubernetes/capture.yaml
  - kubernetes/workers.yaml

# No image is published: build deploy/Dockerfile, push it, and name it here.
images:
  - name: registry.example/tenon
    newName: registry.example/tenon
    newTag: 0.1.0

# A generated name ends in a hash of the content, so a change restarts just the pods that use it.
configMapGenerator:
  - name: tenon-capture-spec
    files: [capture.yaml]
  - name: tenon-workers-spec
    files: [workers.yaml]
  - name: tenon-sources
    literals:
      # This verifies the server against the public authorities. For your own, mount its file and add ?sslrootcert=PATH.
      - MYSQL_URI=mysql://tenon@mysql:3306/shop
      - KAFKA_URI=kafka://kafka:9092
  - name: tenon-lake
    literals:
      - CATALOG_URI=http://catalog:8181
      - S3_ENDPOINT=http://s3:8333
      - S3_REGION=us-east-1
