{{/*
`helm upgrade --reuse-values` leaves out every value that the installed chart did not have. So the templates take an
absent value for its default, and the schema requires none.
*/}}

{{/* A field that holds the union of some maps, and nothing if that is empty. Earlier maps win. */}}
{{- define "kquota.union" -}}
{{- $union := dict }}
{{- range rest . }}{{ $union = merge $union (. | default dict) }}{{ end }}
{{- with $union }}{{ first $ }}: {{ toJson . }}{{ end }}
{{- end }}

{{/* The labels of an object that has none of its own. */}}
{{- define "kquota.labels" -}}
{{ include "kquota.union" (list "labels" .Values.commonLabels) }}
{{- end }}

{{/* A tag or a name as text. Helm reads digits in a values file as a float, and would print 2.026123e+07. */}}
{{- define "kquota.text" -}}
{{ if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end }}
{{- end }}
